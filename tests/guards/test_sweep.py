"""The sweep, and OpenVINO's list of proved operators against it."""

import dataclasses
import json

import pytest

import uort
from tests.support.sessions import CPU, OPENVINO, needs_openvino, python
from uort import testing
from uort._guards import proofs
from uort._packs.registry import Registry
from uort.testing import _proving, _sweep, _variants
from uort.testing._proving import ModelResult
from uort.testing._trials import Child

pytestmark = needs_openvino


def command(*arguments):
    code = "import runpy; runpy.run_module('uort.testing', run_name='__main__')"
    return python(code, *arguments, check=False)


def shipped():
    return proofs.parse(Registry().provider(OPENVINO).proved.read_bytes())


def holds(wider, narrower):
    return wider.traits >= narrower.traits and wider.opsets >= narrower.opsets


@pytest.fixture
def without(monkeypatch):
    """Take fields away from every provider's record, as the sweep sees it."""
    found = Registry.provider
    return lambda **fields: monkeypatch.setattr(
        Registry, "provider", lambda *given: dataclasses.replace(found(*given), **fields)
    )


@pytest.fixture
def loads():
    with Child(Registry().provider(CPU)) as child:
        yield child.loads


def test_the_list_claims_nothing_that_the_sweep_does_not_cover(loads):
    seeds, uncovered = [seed for seed in _sweep.seeds() if not seed.is_chain], {}
    for operator, claimed in shipped().items():
        covered = set()
        own = [seed for seed in seeds if seed.node.operator == operator]
        for model in _variants.of_operator(own, loads):
            covered.update(_variants.covered(model))
            if holds(_proving.entry(operator, covered), claimed):
                break
        else:
            uncovered[operator] = claimed.traits - covered or sorted(claimed.opsets)
    assert uncovered == {}


@pytest.mark.parametrize(
    "operators",
    [["Relu", "TopK"], pytest.param([], marks=pytest.mark.slow)],
    ids=["two operators", "all"],
)
def test_proving_again_bears_out_the_list(operators, tmp_path):
    said, path = [], tmp_path / "proved.json"
    assert _proving.prove("openvino", path, operators=operators, say=said.append) == []
    found = proofs.parse(path.read_bytes())
    claimed = {name: proof for name, proof in shipped().items() if name in (operators or [name])}
    assert "Relu" in claimed
    assert [
        name for name in claimed if name not in found or not holds(found[name], claimed[name])
    ] == []
    assert "TopK" not in claimed
    assert any("TopK(a, [3])[1] in float32" in line for line in said)


def result(*traits, faults=()):
    return ModelResult([*traits, "version 1"], list(faults))


RIGHT = [result("float32", "fixed", "mode = a"), result("int64", "open")]


@pytest.mark.parametrize(
    ("wrong", "left"),
    [
        ([["float32", "mode = b"]], {"float32", "fixed", "mode = a", "int64", "open"}),
        ([["float32", "open"], ["int8", "open"]], {"float32", "fixed", "mode = a"}),
        ([["uint8"]] * 7, None),
    ],
    ids=["a trait of its own", "the trait that fails most", "mostly wrong"],
)
def test_a_model_that_went_wrong_is_outside_the_list(wrong, left):
    proof = _proving.conclude(
        "own.Op", RIGHT + [result(*traits, faults=["fault"]) for traits in wrong]
    )
    assert (proof and proof.traits) == left


def test_a_fault_that_no_trait_explains_costs_the_operator_its_types():
    found = [*RIGHT * 3, result("float32", "fixed", faults=["fault"])]
    assert _proving.conclude("own.Op", found).traits == {"int64", "open"}


def test_a_right_model_in_float16_proves_only_its_types():
    coarse = _proving.weighed(["the types float16", "mode = a", "version 1"], [])
    assert _proving.conclude("own.Op", [coarse]).traits == {"the types float16"}


def test_a_sample_finds_wrong_answers_and_none_that_gets_through():
    report = testing.sweep("openvino", sample=20)
    assert (report.missed, report.wrong) == ([], [])
    assert report.cases > 500
    assert 0 < report.plain_wrong <= report.kept_off < report.cases
    assert json.loads(json.dumps(report.to_dict()))["passed"] is True


def test_it_names_what_a_table_lacks(without):
    without(weaknesses=())
    report = testing.sweep("openvino", match="Abs(a) in int8")
    assert not report.passed
    assert "Abs(a) in int8, with -128 in a: 127 for -128" in report.missed


@pytest.mark.slow
def test_it_names_what_a_provider_without_a_list_gets_wrong(without):
    without(proved=None)
    missed = testing.sweep("openvino", match="TopK(a, [3])[1] in float32", sample=1).missed
    assert any("ties" in case for case in missed)


def test_a_sweep_that_cannot_run_says_why(tmp_path):
    done = command("--sweep", "nothing")
    assert (done.returncode, "nothing" in done.stderr, "Traceback" in done.stderr) == (
        2,
        True,
        False,
    )
    with pytest.raises(uort.UsageError, match="no model to try"):
        testing.sweep("openvino", match="?")
    with pytest.raises(uort.UsageError, match="no model of Nothing"):
        _proving.prove("openvino", tmp_path / "proved.json", operators=["Nothing"])
