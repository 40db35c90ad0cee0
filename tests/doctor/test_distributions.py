"""Packs are found as `importlib.metadata` would find them, without its cost or any side effect."""

import importlib.metadata
import sys

import pytest

from tests.support import wheels
from uort._packs import distributions


@pytest.mark.parametrize(
    "text",
    [
        "[uort.packs]\ntoy = toy.pack\n",
        "[console_scripts]\na = b:c\n\n[uort.packs]\r\ntoy=toy:Pack.hooks\r\nb-2 = b\r\n[z]\nz = z",
        "[uort.packs]\n# old = old\n  toy = toy.pack [gpu]\n",
        "[uort.packs.other]\ntoy = toy\n",
    ],
)
@pytest.mark.parametrize("folder", ["My_Toy-1.0.dist-info", "My_Toy-1.0-py3.11.egg-info"])
def test_entry_points_are_read_as_the_standard_library_reads_them(tmp_path, folder, text):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "entry_points.txt").write_bytes(text.encode())
    (found,) = distributions.installed([tmp_path, tmp_path / "absent"])
    entries = importlib.metadata.PathDistribution(tmp_path / folder).entry_points
    expected = {e.name: e.value.split(" [")[0] for e in entries.select(group="uort.packs")}
    assert (found.name, found.version, found.declared_packs()) == ("my-toy", "1.0", expected)


def test_finding_the_packs_leaves_the_programs_metadata_alone():
    code = (
        "import sys, uort; uort.is_available('openvino')\n"
        "print([name for name in sys.modules if name.replace('_', '.') == 'importlib.metadata'])"
    )
    assert wheels.call(sys.executable, "-c", code).stdout.strip() == "[]"
