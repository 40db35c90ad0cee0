"""A fallback chain behind an `InferenceSession`, which mirrors it and sends it all calls."""

import functools
import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from uort._backends import error_mapping, tensors
from uort._errors import ProviderError
from uort._sessions.activation import ActiveProvider
from uort._sessions.bindings import BoundValues
from uort._sessions.chain import FallbackChain
from uort._upstream import sessions


class RoutedChain(FallbackChain):
    """The methods have the names and the arguments of `InferenceSession`'s."""

    def __init__(self, session: Any, *arguments: Any) -> None:
        self._session = weakref.ref(session)
        self._unchecked_binding = False
        super().__init__(*arguments)

    def falls_back(self) -> bool:
        return sessions.falls_back(self._session())

    def on_change(self, active: ActiveProvider) -> None:
        described = active.description
        if active.released:
            held = described.signature.attributes() | sessions.attributes_without(None)
        else:
            held = active.backend.attributes()
        if (session := self._session()) is not None:
            sessions.mirror(session, held, described.providers, described.provider_options)

    def run_async(
        self,
        output_names: Any,
        input_feed: Mapping[str, Any],
        callback: Callable[[Any, Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """As upstream, but with the checks and the fallback of `run`."""
        if mistake := error_mapping.of_missing(self.active.description.signature, input_feed):
            raise mistake
        feed = dict(input_feed)

        def finish() -> None:
            try:
                outputs, failure = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        _pool(os.getpid()).submit(finish).add_done_callback(lambda done: done.result())

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """Tensors in main memory go through `run`, and so are checked and can fall back."""
        values, outputs = input_dict_ort_values, self.active.description.signature.outputs
        kinds = [tensors.element_type(output) for output in outputs]
        if not all(map(tensors.readable, values.values())) or None in kinds or "string" in kinds:
            self._note_unchecked()
            self.keep_device()
            direct = self.active.backend.general().method("run_with_ort_values")
            return list(direct(output_names, values, run_options))
        feed = tensors.as_arrays(values)
        if any(tensors.numpy_lacks(output.type) for output in outputs):
            feed = tensors.WantsValues(feed)
        return [tensors.as_value(found) for found in self.run(output_names, feed, run_options)]

    def new_binding(self) -> tuple[BoundValues, Any]:
        """What follows a new `IOBinding`, and the stock session that it belongs to."""
        self.keep_device()
        active = self.active
        backend: Any = active.backend.general()
        return BoundValues(active.index, backend), backend.stock

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> Any:
        """Run on the binding's own session, unless the call needs what only `run` can do."""
        active, bound = self.active, iobinding._uort
        if bound is None:  # It is another session's, as upstream will say.
            return active.backend.method("run_with_iobinding")(iobinding, run_options)
        feed = bound.inputs
        if bound.on_host and bound.outputs:
            direct = bound.index == active.index and self.is_routine(feed)
        else:
            self._note_unchecked()
            direct = not (objection := self.objection(bound.index, feed))
            if objection and not bound.within_reach:
                reason = f"the binding's provider cannot take this call: {objection}"
                raise ProviderError(reason, "bind OrtValues in place of addresses, or call run()")
        if direct:
            return bound.backend.method("run_with_iobinding")(iobinding, run_options)
        return bound.deliver(
            iobinding, self.run(list(bound.outputs), tensors.on_host(feed), run_options)
        )

    def _note_unchecked(self) -> None:
        if self.active.monitor and not self._unchecked_binding:
            self._unchecked_binding = True
            self.reporter.note("Calls whose inputs or outputs UORT cannot read are not checked")


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="uort-async")
