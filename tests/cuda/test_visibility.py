"""Which GPU a program gets. CUDA reads its variables when it is first started, and so must UORT."""

import pytest

from tests import emulator
from tests.support import graphs

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

BOUND = """
model, x = sys.argv[1], rand(3, 64)
session = ort.InferenceSession(model, providers=[CUDA, CPU])
result = session.get_providers()[0], is_right(model, x, run_bound(session, x))
"""


def test_a_gpu_that_is_shown_after_the_import_works_in_full(lab):
    program = f"""
ort.get_available_providers()
del os.environ["CUDA_VISIBLE_DEVICES"]
{BOUND}"""
    assert lab.same(program, lab.save(graphs.dense()), CUDA_VISIBLE_DEVICES="") == [CUDA, True]


def test_a_gpu_that_is_hidden_after_the_import_is_left_alone(lab):
    program = """
ort.get_available_providers()
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
result = ort.InferenceSession(sys.argv[1], providers=[CUDA, CPU]).get_providers()
"""
    assert lab.same(program, lab.save(graphs.dense())) == [CPU]
    assert lab.events("context") == []


def test_hiding_a_gpu_changes_nothing_once_cuda_has_started(lab):
    program = f"""
held = on_gpu(rand(1))
os.environ["CUDA_VISIBLE_DEVICES"] = ""
{BOUND}"""
    assert lab.same(program, lab.save(graphs.dense())) == [CUDA, True]


def test_a_gpu_that_is_chosen_after_the_import_is_the_only_one_used(lab):
    lab.machine = emulator.Machine((emulator.RTX_4090, emulator.T4))
    program = f"""
ort.get_available_providers()
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
{BOUND}"""
    assert lab.same(program, lab.save(graphs.dense())) == [CUDA, True]
    assert {context.number for context in lab.events("context")} == {1}


def test_a_device_id_that_no_gpu_has_gives_the_cpu_provider(lab):
    program = """
lists = ([(CUDA, {"device_id": asked}), CPU] for asked in (-1, "-1", 7))
result = [ort.InferenceSession(sys.argv[1], providers=each).get_providers() for each in lists]
"""
    assert lab.same(program, lab.save(graphs.dense())) == [[CPU]] * 3


@pytest.mark.slow
def test_pascal_with_a_cudnn_that_dropped_it_is_told_the_extra(lab):
    if lab.environments.cuda != 12:
        pytest.skip("only the CUDA 12 pack has code for Pascal")
    lab.machine = emulator.PASCAL
    newer = lab.folder / "site/nvidia_cudnn_cu12-9.11.0.dist-info"
    newer.mkdir(parents=True)
    (newer / "METADATA").write_text("Name: nvidia-cudnn-cu12\nVersion: 9.11.0.98\n")
    program = """
(cuda,) = (each for each in uort.Environment().providers() if each.name == CUDA)
result = cuda.available, cuda.reason, cuda.fix
"""
    assert lab.uort(program)[0]
    available, reason, fix = lab.uort(program, PYTHONPATH=newer.parent)
    assert not available
    assert "cuDNN 9.11.0.98 has no code for NVIDIA GeForce GTX 1060" in reason
    assert "[pascal]" in fix
