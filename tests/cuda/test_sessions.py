"""UORT's own features on the real CUDA provider: checks, workers, `fork`, tuning and preparing."""

import numpy as np
import pytest

from tests import emulator
from tests.support import graphs

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def test_a_wrong_answer_is_caught_by_the_first_check(lab):
    program = """
session = ort.InferenceSession(sys.argv[1], providers=from_the_list())
result = answers(session, sys.argv[1], rand(64)), session.get_providers()[0]
"""
    model = lab.save(graphs.parse("wrong (float[N] x) => (y) { y = Softplus(x) }"))
    assert lab.plain(program, model) == [False, CUDA]  # The emulator lacks that kernel.
    assert lab.uort(program, model) == [True, CPU]


def test_a_worker_computes_while_the_program_holds_no_context(lab):
    program = """
session = uort.create_session(sys.argv[1], prefer="cuda", isolate=True)
result = answers(session, sys.argv[1], rand(3, 64)), session.get_providers()[0]
result += (gpu.fakecuda_context(0),)
"""
    assert lab.uort(program, lab.save(graphs.dense())) == [True, CUDA, 0]


def test_a_forked_child_gets_cuda_before_and_after_its_parent_has_used_it(lab):
    program = """
def works():
    session = ort.InferenceSession(sys.argv[1], providers=from_the_list())
    return answers(session, sys.argv[1], rand(3, 64)) and session.get_providers()[0] == CUDA

def works_in_a_child():
    if (child := os.fork()) == 0:
        os._exit(0 if works() else 1)
    return os.waitpid(child, 0)[1] == 0

ort.get_available_providers()
result = works_in_a_child(), works(), works_in_a_child()
"""
    assert lab.uort(program, lab.save(graphs.dense())) == [True] * 3


def test_a_model_that_once_lost_its_timing_can_still_bind_gpu_memory(lab):
    program = """
model, x = sys.argv[1], rand(3, 64)
first = uort.create_session(model)
first.run(None, {"x": x})
result = [is_right(model, x, run_bound(each, x)) for each in (first, uort.create_session(model))]
"""
    assert lab.uort(program, lab.save(graphs.dense()), FAKECUDA_DELAY_MS=5) == [True, True]


def test_tuning_times_cuda_and_finds_it_right(lab):
    program = """
rows = uort.tune(sys.argv[1], {"x": rand(3, 64)}, providers="cuda", budget=3).rows
result = [(bool(row.speedup), row.error < 1e-4) for row in rows if row.provider == CUDA][0]
"""
    assert lab.uort(program, lab.save(graphs.dense())) == [True, True]


def test_tuned_shapes_do_not_multiply_the_gpu_memory_of_a_programs_own_list(lab):
    program = """
from uort._model import source
from uort._sessions import api, records

def held():
    session = ort.InferenceSession(sys.argv[1], providers=[(CUDA, {"device_id": 0}), CPU])
    assert all(answers(session, sys.argv[1], rand(rows, 64)) for rows in (1, 2, 3, 4))
    return gpu.fakecuda_bytes(0), uort.explain(session).tuned

before, backends = held(), api.backends_of(None)
shapes = tuple({"x": (rows, 64)} for rows in (1, 2, 3))
winner = records.TuningRecord(CUDA, "fixed shapes", shapes=shapes)
model = source.identify(sys.argv[1], backends.store)
records.save(backends.registry, backends.store, model, winner, {})
result = before, held(), uort.explain(uort.create_session(sys.argv[1])).tuned
"""
    before, after, chosen = lab.uort(program, lab.save(graphs.dense()))
    assert after == [before[0], "without its fixed shapes"]
    assert chosen == "fixed shapes"


def test_a_folder_prepared_with_one_gpu_serves_each_of_two_of_that_kind(lab):
    model, prepared = lab.save(graphs.dense()), lab.folder / "prepared"
    np.save(lab.folder / "x.npy", graphs.rows()["x"])
    lab.command("prepare", model, "-i", "x.npy", "--out", prepared, UORT_PROVIDERS="cuda")
    program = """
result = []
for options in (None, {"cuda": {"device_id": 1}}):
    session = uort.create_session(sys.argv[1], provider_options=options)
    result += answers(session, sys.argv[1], rand(3, 64)), session.get_providers()[0]
result.append(gpu.fakecuda_context(1))
"""
    serving = {"UORT_CACHE_DIR": prepared, "UORT_REQUIRE_PREPARED": 1, "UORT_PROVIDERS": "cuda"}

    lab.machine = emulator.Machine((emulator.RTX_4090, emulator.RTX_4090))
    assert lab.uort(program, model, **serving) == [True, CUDA, True, CUDA, 1]
    lab.machine = emulator.Machine((emulator.T4, emulator.T4))
    with pytest.raises(AssertionError, match="prepared with other hardware"):
        lab.uort(program, model, **serving)
