import dataclasses
import json

import pytest

from tests.support.sessions import needs_openvino, python
from uort import testing
from uort._packs.registry import Registry

pytestmark = needs_openvino


def command(*arguments):
    code = "import runpy; runpy.run_module('uort.testing', run_name='__main__')"
    return python(code, "--sweep", *arguments, check=False)


def test_a_sample_finds_wrong_answers_and_none_that_gets_through():
    done = command("openvino", "--sample", 12, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["missed"], report["wrong"]) == (0, [], [])
    assert report["cases"] > 500
    assert 0 < report["plain_wrong"] <= report["kept_off"] < report["cases"] / 2


def test_it_names_what_a_table_lacks(monkeypatch):
    found = Registry.provider
    monkeypatch.setattr(
        Registry, "provider", lambda *given: dataclasses.replace(found(*given), weaknesses=())
    )
    report = testing.sweep("openvino", match="Abs(a) in int8")
    assert not report.passed
    assert "Abs(a) in int8, with -128 in a: 127 for -128" in report.missed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["nothing"], "nothing"), (["openvino", "--match", "?"], "no model to try")],
)
def test_a_sweep_that_cannot_run_says_why(arguments, words):
    done = command(*arguments)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)
