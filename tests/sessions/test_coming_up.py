"""A session comes up whatever state its process and its neighbours are in."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import (
    CPU,
    PACKS,
    ROOT,
    assert_matches_cpu,
    evaluate,
    needs_openvino,
    outcomes,
)
from uort._cache import locks
from uort._sessions import ladder

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such limits or signals")


def test_with_standard_error_a_closed_pipe(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    code = "import sys, uort; print(uort.create_session(sys.argv[1], prefer='cpu').get_providers())"
    command = [sys.executable, "-c", code, graphs.save(tmp_path, graphs.dense())]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer, text=True, timeout=100)
    os.close(writer)
    assert (done.returncode, done.stdout) == (0, f"{[CPU]}\n")


@posix
def test_while_the_process_that_compiles_is_suspended(script, monkeypatch, capfd):
    monkeypatch.setattr(locks, "_LONGEST_SILENCE", 1)
    monkeypatch.setattr(ladder, "_A_LONG_WAIT", 0.1)
    script.say(alpha={"compile": 600})
    code = (
        "import uort; from tests.support import graphs;"
        "uort.Environment(packs=['scripted_pack']).create_session(graphs.dense())"
    )
    path = {"PYTHONPATH": f"{ROOT}{os.pathsep}{PACKS}"}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | path) as first:
        try:
            until(lambda: script.events("compile"))
            first.send_signal(signal.SIGSTOP)
            script.say()
            assert outcomes(script.env().create_session(graphs.dense())) == {"alpha": "running"}
        finally:
            first.kill()
    assert "AlphaExecutionProvider is still compiling it" in capfd.readouterr().err


@posix
@needs_openvino
def test_a_live_session_holds_no_descriptor(tmp_path):
    model = graphs.save(tmp_path, graphs.dense())
    held = [uort.create_session(model, prefer="openvino", verify=True, quiet=True)]
    before = psutil.Process().num_fds()
    held += [uort.create_session(model, prefer="cpu", quiet=True) for _ in range(10)]
    assert psutil.Process().num_fds() <= before


@posix
@needs_openvino
@pytest.mark.parametrize("free", [1, 2])
def test_with_hardly_a_descriptor_left(tmp_path, free):
    code = """
        import os, resource, sys, onnxruntime, uort
        from tests.support import graphs
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        held = []
        try:
            while True:
                held.append(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            list(map(os.close, held[: int(sys.argv[2])]))
        result = uort.create_session(sys.argv[1]).run(None, graphs.rows())[0].shape
    """
    assert evaluate(code, graphs.save(tmp_path, graphs.dense()), free) == [3, 64]


def test_on_an_unfamiliar_release_of_onnxruntime(monkeypatch):
    monkeypatch.setattr("onnxruntime.__version__", "1.20.0")
    with pytest.warns(uort.FallbackWarning, match="not used with onnxruntime 1.20.0"):
        assert uort.create_session(graphs.dense()).get_providers() == [CPU]


@needs_openvino
@posix
@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_a_working_folder_that_has_been_deleted_changes_nothing(tmp_path, monkeypatch, provider):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    session = uort.create_session(graphs.dense(), prefer=provider, strict=True, quiet=True)
    assert_matches_cpu(session, graphs.dense(), graphs.rows())
