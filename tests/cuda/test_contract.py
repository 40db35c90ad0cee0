"""With device values, bindings and CUDA graphs, every call behaves as on plain onnxruntime-gpu."""

import pytest

from tests.emulator.lab import Lab
from tests.support import wheels

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

TRACES = """
state, checkout = sys.argv[1:]
sys.path.append(checkout)
from cuda_contract import PROGRAMS, trace
result = {name: trace(state, name) for name in PROGRAMS}
"""

MISTAKES, INDEX_OUT_OF_RANGE = (0, 5), 2
"""The lines of a trace that hold its mistakes, and one of those."""


@pytest.fixture(scope="module")
def plain(lab_environments, tmp_path_factory):
    lab = Lab(lab_environments, tmp_path_factory.mktemp("plain"))
    found = lab.plain(TRACES, "listed", wheels.ROOT)
    assert {provider for _, provider in found.values()} == {CUDA}
    assert (lab.events("skipped"), len(lab.events("capture"))) == ([], 1)
    return {name: trace for name, (trace, _) in found.items()}


def without_bad_index(trace):
    """CUDA answers an index that is out of range with zeros, where the CPU provider raises."""
    return [
        line[:INDEX_OUT_OF_RANGE] + line[INDEX_OUT_OF_RANGE + 1 :] if number in MISTAKES else line
        for number, line in enumerate(trace)
    ]


def test_in_a_programs_own_list(lab, plain):
    found = lab.uort(TRACES, "listed", wheels.ROOT)
    assert found == {name: [trace, CUDA] for name, trace in plain.items()}


@pytest.mark.parametrize(
    ("state", "provider"),
    [
        ("checked", CUDA),
        ("wrong", CPU),
        ("wrong halfway", CPU),
        pytest.param("promoted", CUDA, marks=pytest.mark.slow),
    ],
)
def test_in_each_state(lab, plain, state, provider):
    found = lab.uort(TRACES, state, wheels.ROOT)
    assert found.keys() == plain.keys()
    for name, (trace, ended_on) in found.items():
        assert without_bad_index(trace) == without_bad_index(plain[name]), name
        # A graph replays the kernels that it captured, which were still sound then.
        is_spared = (name, state) == ("RunGraph-dense", "wrong halfway")
        assert ended_on == (CUDA if is_spared else provider), name
