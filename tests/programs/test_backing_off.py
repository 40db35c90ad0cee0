import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.support import report, uort
from tests.support import graphs
from tests.support.sessions import CPU, OPENVINO, needs_openvino
from uort._programs import ladders, preparing
from uort._programs.searching import RecordedModel
from uort._programs.trace import ModelUse, SessionReport
from uort._sessions.records import TuningRecord
from uort._tuning import search
from uort._tuning.api import Contender, SearchOutcome
from uort._tuning.job import Goal, Job
from uort._tuning.results import Result, Row


@pytest.fixture(autouse=True)
def _speed_decides_nothing(monkeypatch):
    monkeypatch.setattr(preparing, "_least_gain", lambda *_: 0)


def deployed(*arguments, **variables):
    environment = {**os.environ, "UORT_REQUIRE_PREPARED": "1", **variables}
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.booleans(), max_size=4), min_size=1, max_size=4))
def test_each_model_keeps_its_fastest_set_up_that_passes(verdicts):
    steps = [[*enumerate(passing), (len(passing), True)] for passing in verdicts]
    tried = set()

    def passes(selection):
        tried.add(selection)
        return all(is_right for _, is_right in selection)

    chosen = ladders.fastest_that_passes(steps, passes)
    assert chosen == tuple(next(step for step in ladder if step[1]) for ladder in steps)
    assert len(tried) <= 2 + sum(map(len, verdicts))
    assert ladders.fastest_that_passes(steps, lambda _: False) is None


def contender(label, speedup, error=None, reason="", provider=CPU):
    record = TuningRecord(provider, label, accuracy=error and {"": ("l2", 0.1)})
    row = Row(provider=provider, label=label, speedup=speedup, error=error, reason=reason)
    return Contender(record, row)


@pytest.mark.parametrize(
    ("lossy", "seconds", "labels"),
    [
        (True, 10, ["rough", "fine", "exact", "threads", "defaults"]),
        (False, 10, ["fine", "not worth the risk", "exact", "threads", "defaults"]),
        (False, 0.2, ["fine", "not worth the risk", "threads", "defaults"]),
    ],
)
def test_a_ladder_gets_slower_and_closer_to_stock_with_every_step(lossy, seconds, labels):
    found = [
        winner := contender("fine", 1.8, 0.05),
        contender("ruined", 4, 0.9, "over the tolerance"),
        contender("rough", 3, 0.3, "over the tolerance"),
        contender("slower and rougher", 1.6, 0.08),
        contender("not worth the risk", 1.6, 0.01),
        contender("exact", 1.5, provider=OPENVINO),
        contender("exact and slower", 1.4, provider=OPENVINO),
        contender("threads", 1.1),
        contender("noise", 1.01),
    ]
    result = Result(winner=winner.row, rows=(), baseline=1, untried=0)
    use = ModelUse([SessionReport("model.onnx", 0.1, seconds, 1, None, 0, CPU)])
    job, findings = (
        Job(None, None, None, Goal(lossy=lossy)),
        SearchOutcome(winner.record, result, found, True),
    )
    ladder = ladders.ladder_for(RecordedModel(use, "model.onnx", job, findings))
    assert [step.row.label for step in ladder] == labels
    assert ladder[0].record.accuracy[""][1] == pytest.approx(0.9 if lossy else 0.1)


def test_int8_is_kept_for_the_model_whose_output_bears_it_and_not_for_the_other(
    app, capfd, tmp_path, monkeypatch
):
    def int8_or_plain(model):
        (int8,) = (one for one in model.findings.contenders if one.row.label == "dynamic int8")
        return [ladders._with_room_for_checks(int8), ladders.PLAIN]

    def only_int8(trial, workload, real=search.Trial.candidates):
        return [idea for idea in real(trial, workload) if idea.form == "dynamic int8"]

    monkeypatch.setattr(ladders, "ladder_for", int8_or_plain)
    monkeypatch.setattr(search.Trial, "candidates", only_int8)
    monkeypatch.setattr("uort._programs.searching._LEAST_SHARE", 0)
    graphs.save(tmp_path, graphs.dense(seed=1), "fussy.onnx")
    program = app("""
coarse, fussy = session_for(), session_for("fussy.onnx")
for seed in range(4):
    print(coarse.run(["y"], rows(seed))[0].max() > 0, fussy.run(["y"], rows(seed))[0].max())
""")
    options = ["--out=out", "--tune", "--lossy", "--rounds=1", "--json"]
    found = json.loads(uort(capfd, "prepare", *options, *program).out)
    precisions = {model["name"]: model["precision"] for model in found["models"]}
    assert precisions == {"model.onnx": "int8", "fussy.onnx": "float32"}
    assert any("Rejected" in note and "line 1" in note for note in found["notes"])
    assert len(list(Path("out/tuning").glob("*.onnx"))) == 1
    done = deployed(sys.executable, "-m", "uort", "exec", "--prepared=out", *program)
    assert done.stdout == deployed(*program[1:], UORT_DISABLE="1").stdout
    assert "model.onnx ran on CPUExecutionProvider (tuned: dynamic int8)" in done.stderr

    monkeypatch.setenv("UORT_CACHE_DIR", "out")
    assert "with dynamic int8, in int8" in uort(capfd, "cache", "list", "model.onnx").out
    uort(capfd, "cache", "clear", "model.onnx")
    assert {Path(item["model"] or "").name for item in report(capfd, "cache")["items"]} <= {
        "fussy.onnx",
        "",
    }
    assert not list(Path("out/tuning").glob("*.onnx"))


@needs_openvino
def test_the_folder_serves_every_session_of_the_program_with_or_without_exec(app, capfd):
    program = app("""
import uort
options = ort.SessionOptions()
options.enable_mem_pattern = False
options.add_free_dimension_override_by_name("N", 2)
own_list = [("OpenVINOExecutionProvider", {"num_streams": 1})]
named = ort.InferenceSession("model.onnx", providers=own_list)
for session in (session_for(options=options), uort.create_session("model.onnx", quiet=True), named):
    print(session.run(None, rows())[0].argmax())
""")
    shown = uort(capfd, "prepare", "--out=out", "--rounds=1", *program).out
    assert "The output is the same" in shown
    assert "only for the inputs of this run" in shown
    assert "uort exec --prepared out -- " in shown
    Path("out").rename("moved")
    deployed(*program[1:], UORT_CACHE_DIR="moved")


def test_nothing_is_kept_if_the_program_passes_on_no_set_up(app, capfd):
    program = app("session_for().run(None, rows())\nprint(ON_STOCK)")
    said = uort(capfd, "prepare", "--out=out", *program, status=1).err
    assert "does not pass even on the CPU provider" in said
    assert not Path("out").exists()


@needs_openvino
def test_a_set_up_that_gains_too_little_in_the_program_is_dropped(app, capfd, monkeypatch):
    monkeypatch.setattr(preparing, "_least_gain", lambda *_: float("inf"))
    program = app("print(session_for().run(None, rows())[0].argmax())")
    found = json.loads(uort(capfd, "prepare", "--out=out", "--rounds=1", "--json", *program).out)
    assert [model["place"] for model in found["models"]] == [f"{CPU} (tuned: defaults)"]
    assert "in the program it is only" in found["notes"][0]


def test_lossy_needs_something_to_judge_by(app, capfd):
    program = app("session_for().run(None, rows())")
    said = uort(capfd, "prepare", "--out=out", "--tune", "--lossy", *program, status=2).err
    assert "it printed nothing" in said
