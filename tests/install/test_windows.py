"""What `uort install` picks in Windows Python, under Wine."""

import pytest

from tests import emulator
from tests.doctor.support import Installation, copy_of
from tests.install.support import report

pytestmark = [pytest.mark.wine, pytest.mark.slow]


def test_a_dry_run_picks_for_each_machine(windows, tmp_path):
    venv = copy_of(windows.venv, tmp_path / "venv").uninstall("uort-pack-dml", "uort-pack-openvino")
    installation = Installation(venv, "uort-pack-dml")
    expected = {"NO_GPU": [], "AMD_LAPTOP": ["uort-pack-dml"], "ADA": ["uort-pack-dml"]}
    for machine, packs in expected.items():
        driver = emulator.variables(getattr(emulator, machine), windows=True)
        assert report(installation, "--dry-run", env=driver)["packs"] == packs
