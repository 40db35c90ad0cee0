"""`uort install` and `uort uninstall` in Windows Python, under Wine."""

import pytest

from tests import emulator
from tests.doctor.support import Installation, copy_of
from tests.install.support import report, snapshot, uninstall

pytestmark = [pytest.mark.wine, pytest.mark.slow]


def test_a_dry_run_picks_for_each_machine(windows, tmp_path):
    venv = copy_of(windows.venv, tmp_path / "venv").uninstall("uort-pack-dml", "uort-pack-openvino")
    installation = Installation(venv, "uort-pack-dml")
    expected = {"NO_GPU": [], "AMD_LAPTOP": ["uort-pack-dml"], "ADA": ["uort-pack-dml"]}
    for machine, packs in expected.items():
        driver = emulator.variables(getattr(emulator, machine), windows=True)
        assert report(installation, "--dry-run", env=driver)["packs"] == packs


def test_a_pack_and_then_all_of_uort_leave(windows, tmp_path):
    venv = copy_of(windows.venv, tmp_path / "venv").uninstall("uort-pack-dml")
    installation, before = Installation(venv, "uort-pack-dml"), snapshot(venv)
    assert report(installation, "dml", "--yes", "--no-index")["changed"]
    assert (venv.site_packages / "uort_pack_dml/carried.py").exists()

    uninstall(installation, "dml", "--yes")
    assert snapshot(venv).keys() == before.keys()

    uninstall(installation, "--yes")
    assert not list(venv.site_packages.glob("uort*"))
