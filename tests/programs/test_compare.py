import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import uort
from tests.support import graphs

ONE_CALL = "print(session_for().run(None, rows())[0].argmax())\n"


def test_both_sides_get_the_same_input_and_every_model_is_told_apart(app, tmp_path):
    for folder in ("detector", "reader"):
        (tmp_path / folder).mkdir()
        graphs.save(tmp_path / folder, graphs.dense(seed=len(folder)))
    program = app("""
for folder in ("detector", "reader"):
    print(session_for(f"{folder}/model.onnx").run(None, rows())[0].argmax())
print(int(ON_STOCK), sys.stdin.read(), file=open("runs", "a"))
""")
    command = [sys.executable, "-m", "uort", "compare", "--rounds=1", "--json", *program]
    done = subprocess.run(command, input="typed", capture_output=True, text=True, check=True)
    found = json.loads(done.stdout)
    assert done.stderr.startswith("uort: This runs the program 6 times")
    assert Path("runs").read_text().split() == [word for at in "110001" for word in (at, "typed")]
    assert {Path(model["name"]).as_posix() for model in found["models"]} == {
        "detector/model.onnx",
        "reader/model.onnx",
    }
    assert all(model["calls"] == 1 and model["share"] > 0 for model in found["models"])
    assert (found["format"], found["same_output"]) == (1, True)
    for side in ("stock", "uort", "first_run"):
        assert found[side]["first_answer"] > 0
        assert found[side]["memory"] > 10**7


def test_a_file_that_differs_is_quoted_and_stocks_own_is_what_remains(app, capfd):
    program = app(f"""{ONE_CALL}
print(time.time_ns())
os.makedirs("out", exist_ok=True)
print("one\\ntwo \\x1b[2J", ON_STOCK, file=open("out/text", "w"))
""")
    shown = uort(capfd, "compare", "--rounds=1", "--output=out", *program, status=1).out
    assert r"text, line 2, has 'two \x1b[2J False' in place of 'two \x1b[2J True'" in shown
    assert all(row in shown for row in ("first run", "First answer", "Peak memory", "model.onnx"))
    assert Path("out/text").read_text().endswith("True\n")


def test_a_check_judges_in_place_of_the_output_and_runs_as_the_program_did(app, capfd):
    program = app(ONE_CALL + "print(time.time_ns())")
    Path("check.py").write_text(
        "import os, sys\nassert len(sys.stdin.readlines()) == 2\n"
        "sys.exit('UORT_EXEC' in os.environ and 'it is chosen by UORT')"
    )
    check = f'--check="{sys.executable}" check.py'
    shown = uort(capfd, "compare", "--rounds=1", check, *program, status=1).out
    assert "the check ended with status 1\n  it is chosen by UORT" in shown


@pytest.mark.parametrize("command", [["compare"], ["prepare", "--out=prepared"]])
@pytest.mark.parametrize(
    ("code", "options", "status", "words"),
    [
        (ONE_CALL + "sys.exit('no luck')", [], 1, ["on stock", "status 1", "no luck"]),
        (ONE_CALL + "print(time.time_ns())", [], 2, ["line 2", "--output", "--check"]),
        (ONE_CALL, ["--output=absent"], 2, ["wrote nothing to absent"]),
        ("", [], 1, ["no session was seen"]),
    ],
)
def test_a_program_that_cannot_be_judged_is_reported_and_nothing_is_stored(
    app, capfd, cache_dir, command, code, options, status, words
):
    said = uort(capfd, *command, *options, *app(code), status=status).err
    assert all(word in said for word in words), said
    assert not Path("prepared").exists()
    assert not any(cache_dir.glob("[mvtc]*/*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "--", "app.py"], "put `python` before it"),
        (["compare", "--rounds=0", "--", "python"], "--rounds must be 1 to"),
        (["compare", "--prepared=.", "--", "python"], "is not a folder that `uort prepare`"),
        (["exec", "--prepared=.", "--tune", "--", "python"], "only read"),
        (["prepare", "--out=p", "--lossy", "--", "python"], "add --tune"),
        (["prepare", "--out=p", "--tune", "--lossy", "model.onnx"], "judge a program's output"),
        (["prepare", "--out=p", "--threads=1", "--", "python"], "sets its own threads"),
        (["prepare", "--out=.", "--", "python"], "holds other files"),
    ],
)
def test_mistakes_are_refused_before_the_program_runs(app, capfd, arguments, cause):
    assert cause in uort(capfd, *arguments, status=2).err
