"""Calls to a worker, on each channel."""

import os
import pickle
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given, settings

from tests.worker.support import eventually, exactly, gone, seeded, values
from uort._worker import channel
from uort._worker.process import NotSerializable, RemoteError, Worker, WorkerDied, WorkerTimeout


@settings(seeded, max_examples=50)
@given(values)
def test_a_value_is_sent_and_comes_back(shared, value):
    assert exactly(shared.call("echo", value)) == exactly(value)


def test_messages_of_changing_size(shared):
    data = np.random.default_rng(0).bytes(channel.LARGE + 1000)
    near_the_first_limit = range(channel.SMALLEST - 50, channel.SMALLEST + 150, 7)
    for size in (0, *near_the_first_limit, len(data), 1, *[len(data)] * 2, *range(20), 2**20):
        assert shared.call("echo", data[:size]) == data[:size]


@pytest.mark.slow
def test_a_message_of_more_than_four_gigabytes(shared):
    array = np.broadcast_to(np.arange(256, dtype=np.uint8), (2**24 + 1, 256))
    assert shared.call("evaluate", "arguments[0][-1]", array).tolist() == list(range(256))


def test_a_value_that_no_memory_could_hold_is_refused(shared):
    for copies in (1, 5):
        with pytest.raises(NotSerializable, match="no shared memory"):
            shared.call("echo", [np.broadcast_to(np.uint8(0), 2**62)] * copies)
    assert shared.call("echo", 1) == 1


def test_a_result_belongs_to_the_caller(shared):
    first = shared.call("echo", np.zeros(100))
    shared.call("echo", np.ones(100))
    assert not first.any()


def test_the_worker_reads_arrays_in_place_and_aligned(shared):
    question = "[(a.flags.owndata, a.flags.c_contiguous, a.ctypes.data % 64) for a in arguments]"
    answer = shared.call("evaluate", question, np.ones(3, np.int8), np.ones((5, 7)).T)
    assert answer == [(False, True, 0)] * 2


def test_an_exception_is_sent_and_the_worker_lives(shared):
    with pytest.raises(RemoteError, match="no such thing") as caught:
        shared.call("fail", "no such thing", 7)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.kind, error.args_) == ("builtins:LookupError", ("no such thing", "7"))
    assert shared.call("echo", 1) == 1


def test_what_cannot_cross_either_way_leaves_the_worker_well(shared):
    with pytest.raises(NotSerializable, match="type object"):
        shared.call("echo", [np.ones(100_000), object()])
    with pytest.raises(RemoteError, match="type module"):
        shared.call("evaluate", "os")
    assert shared.call("echo", 1) == 1


def test_threads_get_their_own_answers(shared):
    def converse(thread):
        arrays = (np.full(1 + 97 * turn, thread) for turn in range(100))
        return all(np.array_equal(shared.call("echo", array), array) for array in arrays)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(converse, range(8)))


def test_no_message_is_lost_as_either_end_falls_asleep(shared):
    """Both ends pause for about as long as the C++ doorbell watches."""
    pauses = random.Random(0)
    for turn in range(2000):
        until = time.perf_counter() + pauses.uniform(0, 150e-6)
        while time.perf_counter() < until:
            pass
        work = pauses.randrange(10_000)
        answer = shared.call("evaluate", f"sum(range({work})) * 0 + {turn}", timeout=30)
        assert answer == turn


def test_waiting_keeps_no_processor_busy(shared):
    def used():
        return time.thread_time() + sum(psutil.Process(shared.pid).cpu_times()[:2])

    shared.call("echo", 1)
    before = used()
    shared.call("sleep", 0.3)
    time.sleep(0.3)
    assert used() - before < 0.15


def test_other_threads_run_during_a_call(shared, tmp_path):
    go, waiting = tmp_path / "go", tmp_path / "waiting"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: eventually(waiting.exists) and go.touch())
        assert shared.call("wait_for", str(go), str(waiting), timeout=30) == "found"


def test_a_crash_is_an_exception_with_the_last_output(worker):
    how = "an access violation|status 3" if os.name == "nt" else "killed by SIGSEGV"
    for _ in range(2):
        with pytest.raises(WorkerDied, match=how) as caught:
            worker.call("crash", "out of \x1b[31mluck")
        assert r"out of \x1b[31mluck" in str(caught.value)
    assert not worker.alive


def test_a_death_between_calls_is_noticed(worker):
    assert worker.call("evaluate", "os.getpid()") == worker.pid
    psutil.Process(worker.pid).kill()
    assert eventually(lambda: not worker.alive)
    with pytest.raises(WorkerDied):
        worker.call("echo", np.ones(100_000))


def test_a_hang_is_ended_at_the_time_limit(worker, tmp_path):
    assert worker.call("sleep", 0.25, timeout=60) == 0.25
    with pytest.raises(WorkerTimeout, match=r"time limit of 0\.2 s"):
        worker.call("hang", str(tmp_path / "flag"), timeout=0.2)
    assert not worker.alive
    assert eventually(lambda: gone(worker.pid))


@pytest.mark.parametrize("end", ["kill", "close"])
def test_another_thread_can_end_a_call(worker, tmp_path, end):
    flag = tmp_path / "flag"
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(worker.call, "hang", str(flag)) for _ in range(2)]
        assert eventually(flag.exists)
        getattr(worker, end)()
        assert [type(call.exception(30)) for call in calls] == [WorkerDied] * 2
    assert eventually(lambda: gone(worker.pid))


def test_a_damaged_reply_ends_the_worker(worker):
    worker.call("echo", 1)
    with pytest.raises(WorkerDied, match="corrupt reply"):
        worker.call("scribble")
    assert not worker.alive


def test_a_target_that_cannot_be_made_fails_every_call(native):
    with Worker("no_such_module:Thing", native=native) as worker:
        for _ in range(2):
            with pytest.raises(RemoteError, match="no_such_module") as caught:
                worker.call("anything")
            assert caught.value.kind == "builtins:ModuleNotFoundError"


def test_the_worker_has_this_environment_and_the_added_variables(native):
    with Worker("service:Service", env={"ADDED": "é 1"}, native=native) as worker:
        answer = worker.call("evaluate", "sys.prefix, os.environ['ADDED'], list(os.environ)")
    assert answer[:2] == (sys.prefix, "é 1")
    assert not [name for name in answer[2] if name.startswith("UORT_WORKER")]
