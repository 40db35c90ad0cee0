"""Makes a pack's list of proved operators from what the sweep finds on its provider.

An operator is proved with the traits of the models in which every case that the provider's
weaknesses let through was right. A model that went wrong must then be outside the list. If all its
traits are those of other, right models, the list gives up the one most to blame.
"""

import importlib.metadata
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from uort._errors import UsageError
from uort._guards import proofs
from uort._guards.proofs import Proof
from uort.testing import _sweep, _variants
from uort.testing._specimens import Specimen
from uort.testing._sweep import Bench
from uort.testing._trials import CRASHED

_MOST_WRONG_PER_RIGHT = 3
_BATCH = 32
_LEAST_CASES = 3
"""How many cases a provider must have answered for a model to prove anything."""


class ModelResult(NamedTuple):
    """What one model showed of its operator."""

    traits: Sequence[str]
    """As `_variants.covered` gives them: the types first, and the version last."""
    faults: list[str]
    """The cases that went wrong."""


def prove(
    provider: str,
    path: Path,
    *,
    operators: Collection[str] = (),
    seed: int = 0,
    say: Callable[[str], object] = print,
) -> list[str]:
    """Sweep a provider and write its list. Return the wrong cases that the list lets through.

    With `operators`, only their entries are made again, and only the chains that hold them are run.
    """
    try:
        swept_with = {name: importlib.metadata.version(name) for name in ("onnx", "onnxruntime")}
    except importlib.metadata.PackageNotFoundError as error:
        raise UsageError(f"proving needs the {error.name} package", "install it") from None
    seeds = _sweep.seeds()
    if unknown := set(operators) - {seed.node.operator for seed in seeds}:
        raise UsageError(f"the sweep has no model of {', '.join(sorted(unknown))}")
    listed = proofs.parse(path.read_bytes()) if operators and path.exists() else {}

    def is_wanted(specimen: Specimen) -> bool:
        nodes = specimen.nodes if specimen.is_chain else [specimen.node]
        return not operators or any(node.operator in operators for node in nodes)

    missed: list[str] = []
    with Bench.open(provider, seed) as bench:
        models = _sweep.models(filter(is_wanted, seeds), bench.safe.loads)
        for operator, group in itertools.groupby(models, _subject):
            if not operator:
                for chain in group:
                    missed += _faults(bench, chain, listed) or []
                continue
            found = [each for model in group if (each := _result(bench, model))]
            for result in (each for each in found if each.faults):
                say(f"{len(result.faults)} wrong, such as {result.faults[0]}")
            listed.pop(operator, None)
            if proof := conclude(operator, found):
                listed[operator] = proof
            proofs.write(path, listed, swept_with)
    return missed


def conclude(operator: str, found: Iterable[ModelResult]) -> Proof | None:
    """Return the widest entry that covers none of the models that went wrong, or None."""
    right: list[Sequence[str]] = []
    wrong: list[Sequence[str]] = []
    for result in found:
        (wrong if result.faults else right).append(result.traits)
    if len(wrong) > _MOST_WRONG_PER_RIGHT * len(right):
        return None  # The few right ones may have been lucky.
    while True:
        proved = {trait for traits in right for trait in traits}
        conflict = next((traits for traits in wrong if proved.issuperset(traits)), None)
        if conflict is None:
            return entry(operator, proved) if proved else None
        # The version is a suspect only if the same model was right in another.
        has_twin = any(traits[:-1] == conflict[:-1] and traits != conflict for traits in right)
        suspects = conflict if has_twin else conflict[:-1]
        shares = {trait: _share_wrong(trait, right, wrong) for trait in suspects}
        culprit = max(shares, key=shares.__getitem__)
        if shares[culprit] < 0.5:  # No trait stands out, so the fault may be in any such model.
            culprit = conflict[0]
        right = [traits for traits in right if culprit not in traits]


def _share_wrong(trait: str, right: list[Sequence[str]], wrong: list[Sequence[str]]) -> float:
    failures = sum(trait in traits for traits in wrong)
    return failures / (failures + sum(trait in traits for traits in right))


def entry(operator: str, covered: Collection[str]) -> Proof:
    """Make the entry for these traits and versions. A version covers each opset that has it."""
    versions = {1: 1} if "." in operator else _variants.versions(operator)
    opsets = (opset for opset, version in versions.items() if f"version {version}" in covered)
    return Proof(frozenset(opsets), frozenset(t for t in covered if not t.startswith("version ")))


def _subject(specimen: Specimen) -> str:
    return "" if specimen.is_chain else specimen.node.operator


def _result(bench: Bench, specimen: Specimen) -> ModelResult | None:
    traits = _variants.covered(specimen)
    faults = _faults(bench, specimen, None) if traits else None
    if faults is None or (not faults and specimen.node.op in bench.plain.left_to_cpu):
        return None
    return weighed(traits, faults or _mistyped(bench, specimen))


def weighed(traits: Sequence[str], faults: list[str]) -> ModelResult:
    """Record a model's result. A right one in float16 proves only its types and version.

    That is because the tolerance of float16 hides small faults.
    """
    is_coarse = "float16" in traits[0] and not faults
    return ModelResult([traits[0], traits[-1]] if is_coarse else traits, faults)


def _faults(bench: Bench, specimen: Specimen, listed: proofs.Proofs | None) -> list[str] | None:
    """List the cases that passed the guards and went wrong. None if too few could be tried."""
    passed, _ = bench.screened(specimen, listed)
    if not passed or bench.safe.open("cpu", specimen.model):
        return None
    if problem := bench.plain.open("plain", specimen.model):
        return [f"{specimen.name}: {CRASHED} while loading"] if problem == CRASHED else None
    answered = 0
    for start in range(0, len(passed), _BATCH):  # There is no need to go on after a fault.
        trials = bench.compare("plain", specimen, passed[start : start + _BATCH])
        if faults := _sweep.faults(trials):
            return faults
        answered += sum(trial.answered for trial in trials)
    return [] if answered >= _LEAST_CASES else None


def _mistyped(bench: Bench, specimen: Specimen) -> list[str]:
    """List the results whose type the analysis gets wrong, since later guards rest on it."""
    visit = _variants.visit_of(specimen.model)
    (answer,) = bench.safe.answers("cpu", specimen.model, [specimen.feed])
    if visit is None or isinstance(answer, str):
        return []
    taken = dict(zip(specimen.node.outputs, visit.results, strict=False))
    return [
        f"{specimen.name}: the analysis takes {array.dtype} for {taken[name].type}"
        for name, array in zip(specimen.outputs, answer, strict=True)
        if taken[name].type != array.dtype.name
    ]
