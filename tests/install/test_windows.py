"""What `uort install` picks in Windows Python, under Wine."""

import pytest

from tests.doctor.support import Installation, copy_of
from tests.install.support import report
from tests.support import fake_driver

pytestmark = [pytest.mark.wine, pytest.mark.slow]


def test_a_dry_run_picks_for_each_machine(windows, tmp_path):
    venv = copy_of(windows.venv, tmp_path / "venv").uninstall("uort-pack-dml", "uort-pack-openvino")
    installation = Installation(venv, "uort-pack-dml")
    expected = {"NO_GPU": [], "AMD_LAPTOP": ["uort-pack-dml"], "ADA": ["uort-pack-dml"]}
    for machine, packs in expected.items():
        driver = fake_driver.variables(getattr(fake_driver, machine), windows=True)
        assert report(installation, "--dry-run", env=driver)["packs"] == packs
