"""UORT's own helper processes want a context too. A GPU with no room for one still serves."""

import pytest

from tests.support import graphs

CUDA = "CUDAExecutionProvider"

NO_SECOND_CONTEXT = pytest.mark.parametrize(
    "gpu", [{"FAKECUDA_MEMORY_MB": 560}, {"FAKECUDA_EXCLUSIVE": 1}], ids=["full", "exclusive"]
)


@NO_SECOND_CONTEXT
def test_a_process_that_holds_the_gpu_gets_cuda_although_the_probe_does_not(lab, gpu):
    program = """
warnings.simplefilter("error")
held = on_gpu(rand(8))
session = ort.InferenceSession(sys.argv[1], providers=from_the_list())
result = answers(session, sys.argv[1], rand(3, 64)), session.get_providers()[0]
"""
    assert lab.same(program, lab.save(graphs.dense()), **gpu) == [True, CUDA]


def test_the_doctor_says_that_a_gpu_has_no_room(lab):
    report = lab.command("doctor", "--json", check=False, FAKECUDA_MEMORY_MB=100).stdout
    assert "the GPU ran out of memory" in report
