"""How a worker starts and ends, and what it leaves behind."""

import gc
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from holdings import handles, shared_memory

from tests.worker.support import eventually, gone, output_of, posix_only
from uort._worker import channel
from uort._worker.launch import ChildProcess
from uort._worker.process import Worker, WorkerDied

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_closing_lets_the_target_be_freed(worker, tmp_path):
    worker.call("touch_when_freed", str(tmp_path / "freed"))
    worker.close()
    worker.close()
    assert (tmp_path / "freed").exists()
    with pytest.raises(WorkerDied, match="was closed"):
        worker.call("echo", 1)


def test_at_exit_a_worker_serves_every_handler_and_then_frees_its_target(program, tmp_path):
    process = program("""
        import atexit
        atexit.register(lambda: print(worker.call("echo", "still there")))
        worker = start()
        worker.call("touch_when_freed", "freed")
    """)
    assert output_of(process) == ["still there"]
    assert (tmp_path / "freed").exists()


def test_a_forgotten_worker_ends(native):
    pid = Worker("service:Service", native=native).call("evaluate", "os.getpid()")
    assert eventually(lambda: gone(pid))


@linux_only
def test_an_idle_worker_gives_way_to_the_program_and_is_not_waited_for(monkeypatch):
    worker, waits = Worker("service:Service", priority="idle"), []
    assert eventually(lambda: os.sched_getscheduler(worker.pid) == os.SCHED_IDLE)
    assert os.getsid(worker.pid) == os.getsid(0)  # Priorities may count only within a session.
    monkeypatch.setattr(ChildProcess, "wait", lambda _, seconds: waits.append(seconds))
    worker.kill()
    assert 0 < sum(waits) < 0.25


def test_a_worker_outlives_the_thread_that_made_it(native):
    made = []

    def make():
        made.append(Worker("service:Service", native=native))
        made[0].call("echo", 1)

    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    with made[0] as worker:
        assert worker.call("sleep", 0.1) == 0.1


@pytest.mark.parametrize("state", ["starting", "idle", "stuck"])
def test_killing_the_parent_ends_the_worker(program, tmp_path, state):
    named = set(Path("/dev/shm").glob("uort*"))
    process = program(f"""
        worker = start()
        if {state != "starting"}:
            worker.call("echo", bytes(1_000_000))
        print(os.getpid(), worker.pid)
        if {state == "stuck"}:
            worker.call("hang", "flag")
        input()
    """)
    parent, child = map(int, process.stdout.readline().split())
    assert state != "stuck" or eventually((tmp_path / "flag").exists)
    psutil.Process(parent).kill()
    assert eventually(lambda: gone(child))
    assert set(Path("/dev/shm").glob("uort*")) <= named


def test_exit_with_daemon_threads_in_calls_is_clean(program):
    process = program("""
        import numpy
        from uort._worker import codec
        def call_for_ever(worker, value):
            while True:
                worker.call("echo", value)
        if start.keywords["native"]:
            from uort._worker import _native as codec
        def encode_for_ever(value, memory=memoryview(bytearray(9_000_000))):
            while True:
                codec.encode([value], memory)
        worker, large = start(), numpy.ones((1000, 1000))
        worker.call("echo", 1)
        for value in (large, large.T):
            threading.Thread(target=call_for_ever, args=(worker, value), daemon=True).start()
            threading.Thread(target=encode_for_ever, args=(value,), daemon=True).start()
        time.sleep(0.1)
        print(worker.pid)
    """)
    (pid,) = output_of(process)
    assert eventually(lambda: gone(int(pid)))


@posix_only
def test_ctrl_c_interrupts_the_call_and_spares_the_worker(program, tmp_path):
    process = program("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        worker = start()
        try:
            worker.call("wait_for", "go", "flag")
        except KeyboardInterrupt:
            open("go", "w").close()
            print(worker.call("echo", "the next answer"))
    """)
    assert eventually((tmp_path / "flag").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert output_of(process) == ["the next answer"]


@posix_only
def test_an_interruption_at_any_moment_never_mixes_up_answers(program):
    process = program("""
        import random
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        worker, deaths, delays = start(), 0, random.Random(0)
        def call_until_interrupted():
            signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-6, 1e-4))
            while True:
                assert worker.call("echo", "interrupted") == "interrupted"
        for turn in range(3000):
            try:
                assert worker.call("echo", turn, timeout=30) == turn
                call_until_interrupted()
            except KeyboardInterrupt:
                pass
            except WorkerDied as error:
                assert "interrupted" in str(error), error
                if (deaths := deaths + 1) == 5:
                    break
                worker = start()
        print("done")
    """)
    assert output_of(process) == ["done"]


@posix_only
def test_a_forked_child_has_its_own_workers_and_leaves_the_parents_alone(program):
    process = program("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        worker = start()
        busy = threading.Thread(target=worker.call, args=("sleep", 0.3, "flag"))
        busy.start()
        while not os.path.exists("flag"):
            time.sleep(0.01)
        if os.fork() == 0:
            try:
                worker.call("echo", 1)
            except WorkerDied as error:
                print(worker.alive, error)
            worker.kill()
            print(start().call("echo", "child"))
            sys.exit()
        print(os.wait()[1], worker.call("echo", "parent"))
    """)
    refusal = "False the worker process belongs to the process that this one was forked from"
    assert output_of(process) == [refusal, "child", "0 parent"]


@posix_only
def test_a_forked_child_does_not_keep_the_worker_alive(program):
    process = program("""
        worker = start()
        worker.call("echo", 1)
        if os.fork():
            print(worker.pid)
        sys.stdin.read()
    """)
    pid = int(process.stdout.readline())
    process.kill()
    assert eventually(lambda: gone(pid))


@linux_only
def test_there_is_nothing_for_another_user_to_connect_to(worker):
    worker.call("echo", 1)
    child = psutil.Process(worker.pid)
    assert {(end.family.name, end.laddr) for end in child.net_connections("all")} == {
        ("AF_UNIX", "")
    }
    shared = Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
    shared = [line for line in shared if line.split()[1] == "rw-s"]
    assert len(shared) == 3
    assert all(line.endswith("/memfd:uort (deleted)") for line in shared)


@linux_only
def test_the_memory_that_macos_uses_is_private_and_has_no_name():
    from uort._host.ipc import posix

    with open(posix.unlinked_file(5000), "rb") as file:
        status = os.fstat(file.fileno())
    assert (status.st_size, status.st_nlink, status.st_mode & 0o777) == (5000, 0, 0o600)


@pytest.mark.skipif(sys.platform == "darwin", reason="cannot list mappings")
def test_large_memory_is_kept_only_while_it_is_in_use(worker):
    def largest():
        worker.call("echo", 1)
        return max(worker.call("holdings")[1])

    large = np.zeros(channel.LARGE + 1, np.uint8)
    worker.call("echo", large)
    assert largest() < channel.LARGE, "a model is sent once"
    worker.call("echo", large)
    assert largest() > channel.LARGE, "inputs are sent again and again"
    assert min(largest() for _ in range(channel.PATIENCE + 1)) < channel.LARGE


def test_handles_and_memory_stay_flat_over_calls(worker):
    def exercise():
        for size in (*range(0, 2**20, 2**16), channel.LARGE + 1, *range(200)):
            worker.call("echo", bytes(size))
        return handles(), shared_memory(), worker.call("holdings")

    gc.collect()
    assert exercise() == exercise()


def test_nothing_is_left_of_a_worker_however_it_ends(program):
    process = program("""
        import contextlib, gc, holdings, psutil
        def held():
            gc.collect()
            children = psutil.Process().children()
            return holdings.handles(), sum(holdings.shared_memory()), len(children)
        def crash(worker):
            with contextlib.suppress(WorkerDied):
                worker.call("crash")
        def use_and_end(end):
            worker = start(quiet=True)
            if end:
                worker.call("echo", bytes(1_000_000))
                end(worker)
        def settled():
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join()
            return held()
        use_and_end(None)
        before = settled()
        for end in (Worker.close, Worker.kill, crash, None):
            use_and_end(end)
        def grown():
            return [(old, new) for old, new in zip(before, settled()) if new > old]
        deadline = time.monotonic() + 10  # A thread lets go of its objects just after it ends.
        while grown() and time.monotonic() < deadline:
            time.sleep(0.05)
        print(grown())
        worker = start()
        print(held()[0] > before[0])
    """)
    assert output_of(process) == ["[]", "True"]
