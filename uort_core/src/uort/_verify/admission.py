"""Is this provider acceptable for this model? Sessions and the tuner both ask here."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from uort._backends import error_mapping, stopwatch, tensors
from uort._backends.backend import Backend, Call, Feed
from uort._backends.description import Description
from uort._backends.spec import ALL_OUTPUTS, Accuracy, SessionSpec
from uort._cache.verdicts import Timing, Verdict
from uort._errors import ProviderError
from uort._model.facts import Facts
from uort._packs.contract import CPU, Provider
from uort._verify import compare, evidence, metrics, timing
from uort._verify.judgement import Judgement, judge
from uort._verify.tolerance import Tolerance

Outcome = Literal["running", "pending", "unavailable", "failed", "crashed", "wrong", "slower"]

_FIXES = {
    "failed": "`uort doctor MODEL` shows which providers take the model",
    "crashed": "isolate=True keeps a crash away from the program; `uort cache clear` forgets this",
    "wrong": "report it to the provider's maker; verify=False uses the provider regardless",
    "slower": "none is needed; `uort tune` may find a faster set-up, and prefer= keeps it",
}


class Rejection(ProviderError):
    """Why a session does not use a provider."""

    def __init__(self, outcome: Outcome, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix or _FIXES.get(outcome, ""))
        self.outcome = outcome


class Admission(NamedTuple):
    """What one call showed."""

    judgement: Judgement
    lack: evidence.NoEvidence | None
    """Why that must not be remembered, if it must not."""
    outputs: list[Any]
    """For the caller: the provider's, unless they are in doubt."""
    compared: tuple[list[str], list[Any], list[Any]] | None = None
    """If asked for: the names of all outputs, the provider's values and the CPU provider's."""


def require_nodes(provider: Provider, description: Description) -> None:
    """The runtime lists a provider that got no nodes. Some providers only add operators."""
    computes = provider.automatic and provider.name != CPU
    if computes and description.operators and provider.name not in description.operators:
        raise Rejection("failed", "it took none of the model's nodes")


def first_run(backend: Backend, verdict: Verdict, call: Call) -> list[Any]:
    """Run a call, so that a death during it, and only then, is held against the provider."""
    if verdict.known.survived:
        return list(backend.run(*call))
    with contextlib.nullcontext() if backend.pid else verdict.watching("first running"):
        outputs = list(backend.run(*call))
    verdict.note_survival()
    return outputs


def admit(
    spec: SessionSpec,
    backend: Backend,
    reference: Callable[[Any, Feed, Any], Any],
    verdict: Verdict,
    call: Call,
    *,
    skips: Callable[[evidence.NoEvidence], bool] = lambda _: False,
    keeps: bool = False,
) -> Admission:
    """Run a call on the provider and on the CPU provider, and judge it. Raises what either raises.

    Every output is compared, since a later call may ask for one that this call does not.
    """
    description, facts = backend.description, spec.reference.original.facts
    outputs = description.signature.outputs
    if call.output_names and error_mapping.of_call(description.signature, *call[:2]):
        backend.run(*call)  # For the runtime's own error.
    asked = list(call.output_names or (output.name for output in outputs))
    names = [out.name for out in outputs if out.name in asked or not tensors.numpy_lacks(out.type)]

    def pick(values: Sequence[Any]) -> list[Any]:
        return [values[names.index(name)] for name in asked]

    got = first_run(backend, verdict, call._replace(output_names=names))
    feed = tensors.on_host(call.feed)
    lack = evidence.lack(feed)
    if lack is None and compare.is_empty(got):
        lack = evidence.NoEvidence("its outputs were empty", tensors.shapes(feed, feed))
    if lack and skips(lack):
        return Admission(Judgement("unclear", lack.reason), lack, pick(got))
    try:
        want = reference(names, feed, call.run_options)
    except Exception as error:
        if not (isinstance(error, ProviderError) or error_mapping.out_of_memory(error)):
            raise
        passing = evidence.NoEvidence(error_mapping.summary(error), None)
        return Admission(Judgement("not checkable", passing.reason), passing, pick(got))
    if spec.accuracy and is_reduced(spec, description):
        judgement = _judge_accuracy(
            spec.accuracy, names, got, want, facts, lambda: reference(names, feed, call.run_options)
        )
    else:
        judgement = judge(
            got,
            want,
            feed,
            names=names,
            facts=facts,
            within=Tolerance.for_model(facts, description.precision),
            reference=lambda other: reference(names, other, call.run_options),
        )
    if judgement.result == "wrong" and not evidence.lack(feed):
        lack = None  # Empty outputs where the CPU provider has some.
    doubted = judgement.result in ("wrong", "unclear")
    compared = (names, got, want) if keeps else None
    return Admission(judgement, lack, pick(want if doubted else got), compared)


def is_reduced(spec: SessionSpec, description: Description) -> bool:
    """Whether a session computes less exactly than any provider would unasked."""
    return spec.form is not None or description.precision in ("float16", "bfloat16")


def time(backend: Backend, reference: Backend, call: Call, earlier: Timing | None) -> Timing:
    """Time a call that both have just run. A close result goes on from the rounds that it had."""
    on_host = call._replace(feed=tensors.on_host(call.feed))
    close = earlier.ratios if earlier and earlier.outcome == "close" else ()
    stopwatch.wait_for_quiet()
    return timing.measure(
        lambda seconds: backend.time(call, seconds),
        lambda seconds: reference.time(on_host, seconds),
        tensors.elements(call.feed) or 1,
        close,
    )


def _judge_accuracy(
    accuracy: Accuracy,
    names: list[str],
    got: list[Any],
    want: list[Any],
    facts: Facts,
    again: Callable[[], list[Any]],
) -> Judgement:
    """The stated error holds, whatever rounding explains. Chance alone excuses an output."""
    over = [e for e in metrics.errors(accuracy, names, got, want) if e.size > e.bound]
    random = {ALL_OUTPUTS, *facts.random_outputs} if facts.random_outputs else set()
    if over and random.issuperset(error.output for error in over):
        varying = {e.output for e in metrics.errors(accuracy, names, again(), want) if e.size}
        if varying.issuperset(error.output for error in over):
            return Judgement("not checkable", "the model has random operators")
    worst = max(over, key=lambda error: error.size / error.bound, default=None)
    return Judgement("wrong", str(worst)) if worst else Judgement("right")
