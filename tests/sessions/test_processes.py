import os
import textwrap

import pytest

from tests.support.sessions import OPENVINO, evaluate, needs_openvino, python
from uort._host import resources

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
pytestmark = needs_openvino

PRELUDE = """
import os, signal, sys, threading, time
import onnxruntime, uort
from tests.support import graphs
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
model, feed = graphs.dense(width=256), graphs.rows(64, 256)
def create(**arguments):
    return uort.create_session(model, options, prefer=sys.argv[1], quiet=True, **arguments)
"""


@needs_fork
@pytest.mark.parametrize(("provider", "isolate"), [("cpu", ""), ("openvino", ""), ("cpu", "yes")])
def test_a_forked_child_uses_an_inherited_session_makes_a_new_one_and_exits(provider, isolate):
    code = """
        session = create(isolate=bool(sys.argv[2]))
        want = session.run(None, feed)[0]
        if (child := os.fork()) == 0:
            signal.alarm(100)
            assert (session.run(None, feed)[0] == want).all()
            fresh = create()
            assert abs(fresh.run(None, feed)[0] - want).max() < 1e-5
            assert uort.explain(fresh).provider == uort.explain(session).provider
            del session
            sys.exit(7)
        result = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]
        result.append(bool((session.run(None, feed)[0] == want).all()))
    """
    assert evaluate(PRELUDE + textwrap.dedent(code), provider, isolate) == [7, True]


@needs_fork
def test_an_inherited_session_on_a_device_says_to_use_spawn():
    code = """
        env = uort.Environment(packs=["faulty_pack"])
        session = create(env=env, provider_options={"openvino": {"fault": "device"}})
        session.run(None, feed)
        if os.fork() == 0:
            session.run(None, feed)
        os.wait()
    """
    error = python(PRELUDE + textwrap.dedent(code), "openvino").stderr
    assert f"runs on {OPENVINO}, whose device does not survive a fork" in error
    assert "spawn" in error


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_exit_while_daemon_threads_run_is_clean_and_exit_handlers_may_still_use_them(provider):
    code = """
        import atexit
        calls = []
        def wait_for_more():
            seen = len(calls)
            while len(calls) < seen + 5:
                time.sleep(0.001)
            print("served")
        atexit.register(wait_for_more)
        session = create()
        def serve():
            while True:
                calls.append(session.run(None, feed)[0].shape)
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
    """
    done = python(PRELUDE + textwrap.dedent(code), provider)
    assert (done.stdout, done.stderr) == ("served\n", "")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity") or os.cpu_count() < 2, reason="one CPU")
def test_thread_counts_follow_affinity_unless_the_caller_set_them():
    code = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        sessions = uort.create_session(model, prefer="openvino"), create()
        result = [s.get_provider_options()[sys.argv[1]]["load_config"] for s in sessions]
    """
    limited, chosen = evaluate(PRELUDE + textwrap.dedent(code), OPENVINO)
    assert '"INFERENCE_NUM_THREADS": "1"' in limited
    assert '"INFERENCE_NUM_THREADS": "2"' in chosen


@pytest.mark.skipif(not os.path.exists("/proc/self/cgroup"), reason="there are no control groups")
@pytest.mark.parametrize(("quota", "cpus"), [("150000", [2]), ("50000", [1]), ("max", [])])
def test_a_containers_quota_is_read(tmp_path, quota, cpus):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(quota.replace("max", "-1"))
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000")
    assert sorted(set(resources.cpu_quotas(tmp_path))) == cpus
