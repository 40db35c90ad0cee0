"""A supervised session's other ways to run: in the background, on `OrtValue`s, with a binding."""

import functools
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from uort._errors import ProviderError
from uort._sessions import mistakes, tensors
from uort._sessions.supervisor import Supervisor


def run_async(
    supervisor: Supervisor,
    output_names: Any,
    input_feed: Mapping[str, Any],
    callback: Callable[[Any, Any, str], object],
    user_data: Any,
    run_options: Any = None,
) -> None:
    """As upstream, but with the checks and the fallback of `run`."""
    signature = supervisor.seat.backend.description.signature
    if mistake := mistakes.of_missing(signature, input_feed):
        raise mistake
    feed = dict(input_feed)

    def finish() -> None:
        try:
            outputs, failure = supervisor.run(output_names, feed, run_options), ""
        except Exception as error:
            outputs, failure = [], str(error)
        callback(outputs, user_data, failure)

    _pool(os.getpid()).submit(finish).add_done_callback(lambda done: done.result())


def run_with_ort_values(
    supervisor: Supervisor,
    output_names: Any,
    input_dict_ort_values: Mapping[str, Any],
    run_options: Any = None,
) -> list[Any]:
    """Tensors in main memory go through `run`, and so are checked and can fall back."""
    backend, values = supervisor.seat.backend, input_dict_ort_values
    outputs = backend.description.signature.outputs
    kinds = [tensors.element_type(output) for output in outputs]
    if not all(map(tensors.readable, values.values())) or None in kinds or "string" in kinds:
        direct = backend.general().method("run_with_ort_values")
        return list(direct(output_names, values, run_options))
    feed = tensors.as_arrays(values)
    if any(tensors.numpy_lacks(output.type) for output in outputs):
        feed = tensors.WantsValues(feed)
    return [tensors.as_value(found) for found in supervisor.run(output_names, feed, run_options)]


def io_binding(supervisor: Supervisor) -> Any:
    """A binding belongs to one provider's session, so it remembers which."""
    if supervisor.seat.verdict.suspect:
        supervisor.bring_home(supervisor.seat)
    seated = supervisor.seat
    backend = seated.backend.general()
    binding = backend.method("io_binding")()
    binding._uort = seated.choice, backend
    if seated.check == "pending":
        seated.notes["binding"] = "Calls through IOBinding are not checked: UORT cannot read them"
    return binding


def run_with_iobinding(supervisor: Supervisor, iobinding: Any, run_options: Any = None) -> None:
    """Run on the provider that made the binding, unless that has since proved wrong."""
    seated = supervisor.seat
    choice, backend = getattr(iobinding, "_uort", None) or (seated.choice, seated.backend)
    if choice is not seated.choice:
        for attempt in supervisor.explain().attempts:
            if attempt.provider == choice.provider and attempt.outcome == "wrong":
                raise ProviderError(
                    f"the binding belongs to {choice.provider}, which was left: {attempt.reason}",
                    "make a new one with io_binding()",
                )
    backend.method("run_with_iobinding")(iobinding, run_options)


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="uort-async")
