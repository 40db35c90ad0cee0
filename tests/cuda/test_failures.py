"""What a GPU's errors cost a program. Only those that are about the model are remembered."""

import numpy as np

from tests.support import graphs

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

# UORT chooses here, so that it would heed a refusal on record.
CHOSEN = "uort.create_session(sys.argv[1], quiet=True)"


def test_errors_of_the_moment_are_forgotten_when_they_pass(lab):
    program = f"""
{CHOSEN}
result = []
for variable, value in ("MEMORY_MB", "304"), ("ERROR", "999"), ("ERROR", "46"), ("ERROR", "802"):
    os.environ[f"FAKECUDA_{{variable}}"] = value
    during = {CHOSEN}
    del os.environ[f"FAKECUDA_{{variable}}"]
    (attempt,) = (each for each in uort.explain(during).attempts if each.provider == CUDA)
    after = {CHOSEN}.get_providers()[0]
    result.append((during.get_providers()[0], after, attempt.reason, attempt.fix))
"""
    found = lab.uort(program, lab.save(graphs.dense()))
    assert [each[:2] for each in found] == [[CPU, CUDA]] * 4
    (*_, no_memory, fix), _, (*_, busy, _), _ = found
    assert "the GPU ran out of memory" in no_memory
    assert "nvidia-smi" in fix
    assert "another process holds the GPU" in busy


def test_a_child_forked_after_another_library_started_cuda_costs_no_one_else_the_gpu(lab):
    program = f"""
gpu.cuInit(0)  # As `torch.cuda.is_available()` does.
if (child := os.fork()) == 0:
    session = {CHOSEN}
    told = "use spawn" in str(uort.explain(session))
    os._exit(0 if told and answers(session, sys.argv[1], rand(3, 64)) else 1)
result = os.waitpid(child, 0)[1], {CHOSEN}.get_providers()[0]
"""
    assert lab.uort(program, lab.save(graphs.dense())) == [0, CUDA]


def test_a_fault_is_a_lost_device_whichever_call_reports_it(lab):
    # Each place has a process of its own, forked before CUDA starts, since a fault is for good.
    program = """
def is_lost_at(place):
    model, x = sys.argv[1], rand(1, 2, 4, 4)
    session = uort.create_session(model, prefer="cuda", quiet=True)
    session.run(None, {"x": x})
    gpu.fakecuda_fault_in(place)
    right = answers(session, model, x)
    later = uort.create_session(model, prefer="cuda", quiet=True)
    fixes = [uort.explain(each).attempts[0].fix for each in (session, later)]
    return right and all("restart the program" in fix for fix in fixes)

result = []
for place in range(1, 5):
    if (child := os.fork()) == 0:
        os._exit(0 if is_lost_at(place) else 1)
    result.append(os.waitpid(child, 0)[1])
result.append(uort.create_session(sys.argv[1]).get_providers()[0])
"""
    nodes = "c = Conv(x, f) t = Tanh(c) y = MatMul(t, w)"  # cuDNN, a kernel and cuBLAS.
    weights = {"f": np.ones((2, 2, 1, 1), "f"), "w": np.eye(4, dtype="f")}
    model = graphs.parse(f"three (float[1, 2, 4, 4] x) => (y) {{ {nodes} }}", **weights)
    assert lab.uort(program, lab.save(model)) == [0, 0, 0, 0, CUDA]


def test_a_new_worker_gets_the_gpu_back_after_a_fault(lab):
    program = """
model, x = sys.argv[1], rand(3, 64)
uort.create_session(model, prefer="cuda", isolate=True)  # The probe passes.
os.environ["FAKECUDA_FAULT_AT"] = "12"  # Only the next worker sees this.
session = uort.create_session(model, prefer="cuda", isolate=True)
del os.environ["FAKECUDA_FAULT_AT"]
result = all(answers(session, model, x) for _ in range(5)), session.get_providers()[0]
"""
    assert lab.uort(program, lab.save(graphs.dense())) == [True, CUDA]
    assert len(lab.events("fault")) == 1


def test_a_model_that_cuda_graphs_refuse_raises_so_that_the_program_can_retry(lab):
    program = """
try:
    ort.InferenceSession(sys.argv[1], providers=[(CUDA, {"enable_cuda_graph": "1"}), CPU])
except Exception as error:
    refused = isinstance(error, ort.capi.onnxruntime_pybind11_state.Fail)
result = refused, ort.InferenceSession(sys.argv[1], providers=[CUDA, CPU]).get_providers()[0]
"""
    # Hardmax has no CUDA kernel, and a CUDA graph cannot hold a node on the CPU provider.
    model = graphs.parse("mixed (float[2, 4] x) => (y) { r = Relu(x) y = Hardmax(r) }")
    assert lab.same(program, lab.save(model)) == [True, CUDA]


def test_an_option_that_cuda_cannot_read_gives_the_cpu_provider(lab):
    program = """
mistakes = {"device_id": "first"}, {"use_tf32": "maybe"}, {"no_such_option": 1}
lists = ([(CUDA, options), CPU] for options in mistakes)
result = [ort.InferenceSession(sys.argv[1], providers=each).get_providers() for each in lists]
"""
    assert lab.same(program, lab.save(graphs.dense())) == [[CPU]] * 3
