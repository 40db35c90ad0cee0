import logging
import os
import shutil
import sys

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.cli.support import report
from tests.cli.support import uort as command
from tests.shipping import support as shipping
from tests.shipping.support import refused
from tests.support import graphs, models, wheels
from tests.support.sessions import OPENVINO, assert_matches_cpu, needs_openvino, outcomes
from uort._cache.store import Store

pytestmark = needs_openvino

FEED = models.image(1, 3, 48, 192)


@pytest.fixture
def sample(tmp_path):
    np.savez(tmp_path / "sample.npz", **graphs.rows())
    return tmp_path / "sample.npz"


@pytest.fixture
def prepared(capfd, script, tmp_path, sample):
    """A folder for `graphs.dense`, on which OpenVINO is slower."""
    script.say(openvino={"seconds": 2})
    model = graphs.save(tmp_path, graphs.dense())
    command(capfd, "prepare", model, "--input", sample, "--out", tmp_path / "prepared")
    return tmp_path / "prepared"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_serves_at_another_path_for_another_user_on_fewer_processors(
    capfd, script, tmp_path, sample, monkeypatch
):
    np.savez(tmp_path / "image.npz", **FEED)
    both = models.model("ocr-classifier"), graphs.save(tmp_path, graphs.dense())
    inputs = "-i", sample, "-i", tmp_path / "image.npz"
    made = report(capfd, "prepare", *both, *inputs, "--out", tmp_path / "made")
    assert [(m["provider"], m["check"]) for m in made["models"]] == [(OPENVINO, "right")] * 2
    folder = (tmp_path / "made").rename(tmp_path / "moved")
    if os.name == "posix":
        assert {path.stat().st_mode & 0o077 for path in folder.rglob("*")} == {0o044, 0o055}
        for path in (folder, *folder.rglob("*")) if os.geteuid() == 0 else ():
            os.chown(path, 1234, 1234)
    before, timings = contents(folder), script.events("time")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    copy = shutil.copy(both[0], tmp_path / "copy.onnx")
    session = uort.Environment(cache_dir=folder).create_session(copy, quiet=True)
    assert_matches_cpu(session, copy, models.image(1, 3, 48, 200))
    found = uort.explain(session)
    assert (found.provider, found.from_cache, found.check) == (OPENVINO, True, "right")
    assert (found.checked_calls, script.events("time"), contents(folder)) == (0, timings, before)


def test_the_prepared_choice_holds_whatever_the_input(prepared, script):
    script.say(openvino={"seconds": 0.1})
    session = uort.Environment(cache_dir=prepared).create_session(graphs.dense(), quiet=True)
    session.run(None, graphs.rows(300))
    assert outcomes(session) == {"openvino": "slower", "cpu": "running"}


@pytest.mark.parametrize(
    "cause",
    [
        "does not hold this model",
        "its options or its providers are not",
        "prepared with other .*libraries",
        pytest.param(
            "others can write", marks=pytest.mark.skipif(os.name != "posix", reason="ACLs")
        ),
    ],
)
def test_a_miss_is_logged_with_its_cause_and_can_be_an_error(prepared, cause, caplog, monkeypatch):
    model, options = graphs.dense(seed="model" in cause), ort.SessionOptions()
    options.enable_mem_pattern = "options" not in cause
    env = uort.Environment(cache_dir=prepared, packs=[] if "libraries" in cause else None)
    if "write" in cause:
        prepared.chmod(0o777)
    assert_matches_cpu(env.create_session(model, options, quiet=True), model, graphs.rows())
    (miss,) = (record for record in caplog.records if record.levelno == logging.WARNING)
    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    with pytest.raises(uort.UortError, match=cause) as caught:
        env.create_session(model, options, quiet=True)
    assert str(caught.value) in miss.getMessage()


@pytest.mark.parametrize("kind", ["verdicts", "compiled"])
def test_a_folder_that_has_lost_a_record_says_so(capfd, script, tmp_path, monkeypatch, kind):
    np.savez(tmp_path / "image.npz", **FEED)
    model, folder = models.model("ocr-classifier"), tmp_path / "out"
    command(capfd, "prepare", model, "-i", tmp_path / "image.npz", "--out", folder)
    shutil.rmtree(folder / kind)
    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    with pytest.raises(uort.UortError, match="has lost some of its files"):
        uort.Environment(cache_dir=folder).create_session(model)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("limit", [200, 100_000])
def test_a_disk_that_fills_up_prepares_nothing(tmp_path, monkeypatch, limit):
    import resource

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    np.savez(tmp_path / "image.npz", **FEED)
    model, folder = models.model("ocr-classifier"), tmp_path / "out"
    monkeypatch.setenv("UORT_PROVIDERS", "openvino")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would leave truncated .pyc files.
    arguments = "prepare", model, "-i", tmp_path / "image.npz", "--out", folder
    refused(shipping.uort(*arguments, preexec_fn=limited), "could not be written", "make room")
    assert not Store(folder).prepared


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_a_second_run_makes_up_for_one_that_was_killed(capfd, tmp_path, monkeypatch):
    np.savez(tmp_path / "image.npz", **FEED)
    model, folder = models.model("ocr-classifier"), tmp_path / "out"
    monkeypatch.setenv("UORT_PROVIDERS", "openvino")
    arguments = "prepare", model, "-i", tmp_path / "image.npz", "--out", folder
    dies_compiling = """
import os, sys
from uort._cli.main import main
def die(event, arguments):
    if event == "os.mkdir" and "compiled/" in str(arguments[0]):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
main()
"""
    assert (
        wheels.call(sys.executable, "-c", dies_compiling, *arguments, check=False).returncode == -9
    )

    (made,) = report(capfd, *arguments)["models"]

    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    found = uort.explain(uort.Environment(cache_dir=folder).create_session(model, quiet=True))
    assert (made["provider"], found.provider, found.worker_pid) == (OPENVINO, OPENVINO, None)


def test_an_ordinary_cache_is_not_a_prepared_one(monkeypatch):
    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    with pytest.raises(uort.UortError, match="is not a readable folder from `uort prepare`"):
        uort.create_session(graphs.dense())


def test_a_tuned_folder_takes_effect_on_another_number_of_processors(
    capfd, tmp_path, sample, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    model, options = graphs.save(tmp_path, graphs.dense()), ["--budget", "1", "--threads", "1"]
    command(capfd, "prepare", model, "-i", sample, "--out", tmp_path / "out", "--tune", *options)
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    assert uort.explain(uort.Environment(cache_dir=tmp_path / "out").create_session(model)).tuned


@pytest.mark.parametrize(
    ("feed", "out", "cause"),
    [
        ({"x": np.zeros((3, 64), "f")}, "new", "cannot be checked: the input was blank"),
        ({"x": np.ones((3, 5), "f")}, "new", "must have the shape"),
        (graphs.rows(), ".", "holds other files"),
    ],
)
def test_what_cannot_be_prepared(capfd, tmp_path, feed, out, cause):
    np.savez(tmp_path / "sample.npz", **feed)
    arguments = graphs.save(tmp_path, graphs.dense()), "-i", tmp_path / "sample.npz"
    assert cause in command(capfd, "prepare", *arguments, "--out", tmp_path / out, status=2).err
