"""The documented upgrade, from real wheels of the earlier releases."""

import pytest

from tests.doctor.support import Installation
from tests.install.support import assert_consistent, report
from tests.shipping.support import OPENVINO, make_wheel
from tests.support import wheels
from uort._version import __version__

pytestmark = pytest.mark.wheels

LISTED = "import onnxruntime; result = onnxruntime.get_available_providers()"


@pytest.mark.parametrize("commit", [pytest.param("8caa045", marks=pytest.mark.slow), "6979401"])
def test_an_old_pack_is_set_aside_until_the_printed_command_upgrades_it(commit, tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install(*wheels.released(commit).glob("*.whl"))
    venv.install(make_wheel(tmp_path, "uort-all", "0.1.0", needs=["uort-pack-openvino==0.1.0"]))
    installation = Installation(venv, "uort-pack-openvino")
    assert OPENVINO in venv.evaluate(LISTED)

    venv.install("--upgrade", *installation.links.glob("uort_core-*"))

    assert OPENVINO not in venv.evaluate(LISTED)
    finding = installation.diagnose().only("pack-set-aside")
    assert "uort-pack-openvino 0.1.0 is too old" in finding["problem"]
    assert finding["fix"].endswith("uort install openvino")

    assert installation.repair(finding)["packages"]["uort-pack-openvino"] == __version__
    assert OPENVINO in venv.evaluate(LISTED)
    assert report(installation, "--dry-run")["steps"] == []
    assert_consistent(venv)
