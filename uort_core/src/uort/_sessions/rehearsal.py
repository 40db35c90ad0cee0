"""Compiles, checks and times a provider away from the program's calls: a "rehearsal".

A rehearsal normally has a worker to itself, so that it takes neither the program's GIL nor its
memory, and a crash ends there. Each step puts its result in the cache at once, so the next run goes
on from wherever this one was stopped.

A provider on the processor is rehearsed on one thread, and timed by the processor time that it
uses. That disturbs the program least, and holds however busy the program keeps the machine.

One thread uses a rehearsal: the session's background thread, or the worker's own.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from uort._backends import serialization, tensors
from uort._backends.backend import Call, Feed, compute
from uort._backends.factory import Backends
from uort._backends.served import Served
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import ANY_THREADS, Evidence, Verdict
from uort._model.source import Model
from uort._sessions import history
from uort._sessions.ladder import Ladder
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._verify import timing
from uort._verify.monitor import too_slow
from uort._verify.rejection import Rejection
from uort._worker.errors import RemoteError
from uort._worker.process import Worker


class Rehearses(Protocol):
    """What a rehearsal offers once its model is compiled, in this process or in a worker.

    It raises Rejection, or what a backend raises.
    """

    def examine(self, feeds: Sequence[Feed]) -> bool:
        """Run, check and time some consecutive inputs. Say whether the provider is now settled."""


class Rehearsal:
    """Rehearses a provider in this process. `base` is the plain CPU spec behind `spec`."""

    def __init__(
        self,
        base: SessionSpec,
        spec: SessionSpec,
        backends: Backends,
        timed_since: float,
        verdict: Verdict,
    ) -> None:
        self._times_aside = spec.timed_aside
        if spec.timed_aside:
            base, spec = _on_one_thread(base), _on_one_thread(spec)._replace(timed=False)
        reporter = Reporter(None, quiet=True, announces=False)
        policy = Policy(background=False)
        self._ladder = ladder = Ladder(base, [spec], policy, backends, reporter, {0: verdict})
        self._verdict = verdict
        self._active = ladder.open(0, timed_since)

    def examine(self, feeds: Sequence[Feed]) -> bool:
        """Run, check and time some consecutive inputs. Say whether the provider is now settled."""
        active, monitor = self._active, self._active.monitor
        if active.spec.options.custom_operators:  # They may run only for the program's own calls.
            return True
        names = [output.name for output in active.description.signature.outputs]
        calls = [Call(names, feed) for feed in feeds if not (active.guard and active.guard(feed))]
        if not calls:
            return False
        # Held here, so that it outlasts the check.
        cpu = self._ladder.reference.get(for_timing=True) if self._times_aside else None
        with self._verdict.first_run(in_worker=False):
            got = dict(zip(names, compute(active.backend, calls[0]), strict=True))
        active.backend.settle()
        if monitor and not monitor.is_settled(may_time=True):
            if rejection := monitor.check(active.backend, calls[0], got, may_time=True).rejection:
                raise rejection
            if not monitor.is_settled(may_time=True):
                return False
        if cpu:
            found = timing.by_processor_time(active.backend, cpu, calls)
            self._verdict.note_timing(ANY_THREADS, found)
            if found.outcome == "slower":
                raise too_slow(found)
        return True


class RemoteRehearsal:
    """Rehearses a provider in a worker, and copies what that finds into the session's verdict."""

    def __init__(self, ladder: Ladder, index: int, backends: Backends, timed_since: float) -> None:
        spec = ladder.specs[index]
        self._verdict, self._time_limit = ladder.verdict(index), backends.time_limit
        start = backends.launcher.starter(
            backends.registry, backends.store, backends.runtime_for(spec), False, _STAGE
        )

        def open_on(model: Model) -> Worker:
            base = serialization.pack_spec(ladder.base, model)
            packed = serialization.pack_spec(spec, spec.model.current() if spec.form else model)
            known = json.dumps([spec.accuracy, backends.passing_probes])
            self._ask(worker := start(), "rehearse", base, packed, known, timed_since)
            return worker

        self._worker = ladder.base.model.load(open_on, reread=False)

    def examine(self, feeds: Sequence[Feed]) -> bool:
        """Run, check and time some consecutive inputs. Say whether the provider is now settled."""
        return self._ask(self._worker, "examine", tensors.packed(list(feeds)))

    def _ask(self, worker: Worker, method: str, *args: object) -> bool:
        try:
            reply = json.loads(worker.call(method, *args, timeout=self._time_limit))
        except RemoteError as error:
            raise serialization.revive(error) from None
        # The two processes share no records if the cache cannot be written.
        self._verdict.adopt(Evidence.of(reply["evidence"]))
        if rejected := reply["rejection"]:
            rejection = Rejection(*rejected[:3])
            rejection.retime_at = rejected[3]
            raise rejection
        return bool(reply["settled"])


class Stage(Served):
    """What a rehearsal's worker runs. Each public method answers one call from its parent."""

    _rehearsal: Rehearsal
    _verdict: Verdict

    def rehearse(self, packed_base: Any, packed: Any, known: str, timed_since: float) -> str:
        """Compile the model."""
        backends = Backends(self._registry, self._store)
        accuracy, backends.passing_probes = json.loads(known)
        base = serialization.unpack_spec(packed_base, self._store)
        spec = serialization.unpack_spec(
            packed, self._store, None if packed["form"] else base.model
        )
        spec = spec._replace(reference=base.reference, accuracy=accuracy)
        self._verdict = history.verdict_for(spec, backends)
        self._verdict.leaves_marks = False  # It is killed at will, and its parent sees a crash.

        def begin() -> bool:
            self._rehearsal = Rehearsal(base, spec, backends, timed_since, self._verdict)
            return False

        return self._reply(begin)

    def examine(self, feeds: list[Any]) -> str:
        """Check and time the provider."""
        return self._reply(lambda: self._rehearsal.examine(tensors.unpacked(feeds)))

    def _reply(self, step: Callable[[], bool]) -> str:
        settled, rejected = False, None
        try:
            settled = step()
        except Rejection as rejection:
            rejected = rejection.outcome, rejection.reason, rejection.fix, rejection.retime_at
        evidence = self._verdict.known._asdict()
        return json.dumps({"settled": settled, "rejection": rejected, "evidence": evidence})


_STAGE = f"{__name__}:{Stage.__name__}"


def _on_one_thread(spec: SessionSpec) -> SessionSpec:
    """Limit a spec to one thread. That changes no key, so its results serve the program too."""
    return spec._replace(options=spec.options.over({"intra_op_num_threads": 1}, {}))
