import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import uort
from uort import __version__
from uort._cli.main import COMMANDS, parser_of


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("wheelhouse a --no-index b -f x c", {"folder": Path("a"), "distributions": ["b", "c"]}),
        ("bundle --packs a out", {"folder": Path("out"), "packs": ["a"], "more_packs": []}),
        ("bundle out --packs a b --json c", {"packs": ["a"], "more_packs": ["b", "c"]}),
        ("run -ia -i x=b --input=c m", {"model": Path("m"), "inputs": ["a", "x=b", "c"]}),
        ("run -o -out.npz -- -m.onnx", {"model": Path("-m.onnx"), "save": Path("-out.npz")}),
        ("run -p a --provider b --prefer c", {"model": None, "prefer": ["a", "b", "c"]}),
        ("cache --only tuning clear", {"action": "clear", "only": ["tuning"]}),
        ("exec --budget 2 app --tune", {"program": ["app", "--tune"], "budget": 2, "tune": False}),
        ("exec --quiet -- app -- --help --", {"program": ["app", "--", "--help", "--"]}),
        ("exec app -- x", {"program": ["app", "--", "x"]}),
    ],
)
def test_options_and_positional_arguments_mix(line, expected):
    name, *words = line.split()
    parsed = parser_of(name).parse(words)
    assert {key: parsed[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nothing", "'nothing'"),
        ("--vers", "--vers"),
        ("run --stric", "--stric"),
        ("run --runs 0", "1 or more"),
        ("run --runs many", "'many'"),
        ("run --output", "--output"),
        ("run a.onnx b.onnx", "b.onnx"),
        ("tune", "MODEL"),
        ("exec --", "PROGRAM"),
        ("cache --only all", "'all'"),
        ("cache --\x1b[2J", "[2J"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(capfd, line, cause):
    out, err = uort(capfd, *line.split(), status=2)
    assert (out, err.count("\n"), "\x1b" in err) == ("", 1, False)
    assert cause in err


def test_help_covers_every_command(capfd):
    listing = uort(capfd, "--help").out
    assert uort(capfd, status=2).out == listing
    for name in COMMANDS:
        assert name in listing.split()
        assert uort(capfd, name, "--help").out.startswith(f"usage: uort {name} ")


def test_the_version_needs_no_command_imported():
    code = "import sys; from uort._cli.main import main; main(['--version']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    version, modules = done.stdout.splitlines()
    assert version == f"uort {__version__}"
    assert not {"numpy", *(f"uort._cli.{name}" for name in COMMANDS)} & set(modules.split())
