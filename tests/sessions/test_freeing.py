"""A session that is deleted or closed frees its threads and its memory at once."""

import contextlib
import gc
import weakref

import onnxruntime as ort
import psutil
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import needs_openvino
from tests.support.spending import MODEL

pytestmark = pytest.mark.usefixtures("by_default")


def threads():
    return {thread.id for thread in psutil.Process().threads()}


@pytest.mark.parametrize("how", ["del", "close"])
@pytest.mark.parametrize("prefer", ["cpu", pytest.param("openvino", marks=needs_openvino)])
def test_sessions_take_their_threads_with_them(prefer, how):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    uort.create_session(MODEL, options, prefer=prefer, quiet=True).run(None, graphs.rows())
    before = threads()
    gc.disable()
    try:
        sessions = [
            uort.create_session(MODEL, options, prefer=prefer, quiet=True) for _ in range(8)
        ]
        assert all(session.run(None, graphs.rows()) for session in sessions)
        assert len(threads() - before) >= 8
        sessions.clear() if how == "del" else list(map(uort.close, sessions))
        until(lambda: len(threads() - before) <= 2)
    finally:
        gc.enable()


@pytest.mark.parametrize("past", ["pending", "refused", "failed", "wrong", "mistaken", "cancelled"])
def test_no_past_keeps_a_deleted_session_waiting_for_the_garbage_collector(script, past):
    faults = {
        "refused": {"compile": "error"},
        "failed": {"run": "error"},
        "wrong": {"run": "wrong"},
    }
    script.say(on_cpu=True, delta=faults.get(past, {}))
    options, prefer = ort.RunOptions(), None if past == "pending" else "delta"
    options.terminate = past == "cancelled"
    gc.disable()
    try:
        session = script.env().create_session(MODEL, prefer=prefer, quiet=True)
        for run_options in (options, None, None):
            with contextlib.suppress(Exception):
                session.run(None, graphs.rows(width=5 if past == "mistaken" else 64), run_options)
        stock = weakref.ref(session._uort.chain.active.backend.stock)
        del session
        assert (stock(), list(script.pack.alive)) == (None, [])
    finally:
        gc.enable()


def test_close_frees_any_session_and_later_calls_say_so():
    isolated = uort.create_session(MODEL, prefer="cpu", isolate=True, quiet=True)
    worker = psutil.Process(uort.explain(isolated).worker_pid)
    for session in (isolated, ort.InferenceSession(MODEL)):
        uort.close(session)
        uort.close(session)
        with pytest.raises(uort.UsageError, match="the session is closed"):
            session.run(None, graphs.rows())
    assert not worker.is_running()
