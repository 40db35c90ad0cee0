"""Decides whether a provider's answer to one call is acceptable, for sessions and the tuner."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from uort._backends import faults, tensors
from uort._backends.backend import Call, Feed
from uort._backends.description import Description
from uort._backends.spec import ALL_OUTPUTS, Accuracy, SessionSpec
from uort._errors import ProviderError
from uort._model.facts import Facts
from uort._packs.contract import CPU, Provider
from uort._verify import compare, evidence, metrics
from uort._verify.evidence import NoEvidence
from uort._verify.judgement import Judgement, judge
from uort._verify.rejection import Rejection
from uort._verify.tolerance import Tolerance


class Admission(NamedTuple):
    """The result of `admit`: what one call showed about a provider."""

    judgement: Judgement
    uninformative: NoEvidence | None = None
    """Why the judgement must not be remembered, if it must not."""
    want: list[Any] | None = None
    """The CPU provider's outputs, if it ran."""


def require_nodes(provider: Provider, description: Description) -> None:
    """Raise Rejection for a provider that took no node. The runtime lists it all the same."""
    computes = provider.automatic and provider.name != CPU  # Others only add operators.
    if computes and description.operators and provider.name not in description.operators:
        raise Rejection("failed", "it took none of the model's nodes")


def admit(
    spec: SessionSpec,
    description: Description,
    call: Call,
    got: Sequence[Any],
    reference: Callable[[Call], list[Any]],
    *,
    skips: Callable[[NoEvidence], bool] = lambda _: False,
) -> Admission:
    """Run a call on the CPU provider, and judge the provider's outputs against that.

    The call names the outputs in `got`, and its inputs are in main memory. `skips` may spare the
    comparison for an input that proves nothing. Raises ProviderFault if the CPU provider rejects
    the input.
    """
    facts = spec.reference.original.facts
    uninformative = about_input = evidence.why_uninformative(call.feed)
    if uninformative is None and compare.is_empty(got):
        shapes = tensors.shapes(call.feed, call.feed)
        uninformative = NoEvidence("its outputs were empty", shapes)
    if uninformative and skips(uninformative):
        return Admission(Judgement("right"), uninformative)
    try:
        want = reference(call)
    except Exception as error:
        if not (isinstance(error, ProviderError) or faults.out_of_memory(error)):
            raise
        reason = faults.summary(error)
        return Admission(Judgement("not checkable", reason), NoEvidence(reason, None))

    def rerun(feed: Feed) -> list[Any]:
        return reference(call._replace(feed=feed))

    if spec.accuracy and is_reduced(spec, description):
        judgement = _judge_accuracy(
            spec.accuracy, call.output_names, got, want, facts, lambda: rerun(call.feed)
        )
    else:
        within = Tolerance.for_model(facts, description.precision)
        judgement = judge(
            got,
            want,
            call.feed,
            names=call.output_names,
            facts=facts,
            within=within,
            reference=rerun,
        )
    # Empty outputs are evidence after all where the CPU provider has some.
    return Admission(judgement, about_input if judgement.result == "wrong" else uninformative, want)


def is_reduced(spec: SessionSpec, description: Description) -> bool:
    """Say whether a session computes less exactly than any provider would unasked."""
    return spec.form is not None or description.precision in ("float16", "bfloat16")


def _judge_accuracy(
    accuracy: Accuracy,
    names: list[str],
    got: Sequence[Any],
    want: list[Any],
    facts: Facts,
    again: Callable[[], list[Any]],
) -> Judgement:
    """Hold the outputs to the error that the user allowed. Only randomness excuses one."""
    over = [e for e in metrics.errors(accuracy, names, got, want) if e.size > e.bound]
    random = {ALL_OUTPUTS, *facts.random_outputs} if facts.random_outputs else set()
    if over and random.issuperset(error.output for error in over):
        varying = {e.output for e in metrics.errors(accuracy, names, again(), want) if e.size}
        if varying.issuperset(error.output for error in over):
            return Judgement("not checkable", "the model has random operators")
    worst = max(over, key=lambda error: error.size / error.bound, default=None)
    return Judgement("wrong", str(worst)) if worst else Judgement("right")
