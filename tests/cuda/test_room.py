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


@NO_SECOND_CONTEXT
def test_a_session_in_the_background_reaches_cuda_although_a_worker_does_not(lab, gpu):
    program = """
import time
held = on_gpu(rand(8))
session = uort.create_session(sys.argv[1], prefer="cuda", background=True, verify=True)
right = [answers(session, sys.argv[1], rand(3, 64))]
while uort.explain(session).pending:
    right.append(answers(session, sys.argv[1], rand(3, 64)))
    time.sleep(0.05)
result = all(right), session.get_providers()[0], uort.explain(session).check
"""
    assert lab.uort(program, lab.save(graphs.dense()), **gpu) == [True, CUDA, "right"]


def test_the_helpers_have_left_an_exclusive_gpu_when_the_program_needs_it(lab):
    program = """
import time
session = uort.create_session(sys.argv[1], prefer="cuda", background=True)
while answers(session, sys.argv[1], rand(3, 64)) and uort.explain(session).pending:
    time.sleep(0.05)
result = session.get_providers()[0]
"""
    assert lab.uort(program, lab.save(graphs.dense()), FAKECUDA_EXCLUSIVE=1) == CUDA
    assert len(lab.events("context")) == 3  # The probe's, the worker's and the program's.
