"""A wheelhouse and a bundle that the released UORT wrote still open, and take effect."""

import pytest

from tests.compatibility.conftest import PACK
from tests.shipping import support
from tests.support import graphs, wheels

pytestmark = pytest.mark.wheels


@pytest.fixture(scope="module")
def wheelhouse(released, released_wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released") / "wheelhouse"
    released.run("-m", "uort", "wheelhouse", folder, PACK, "--find-links", released_wheels)
    return folder


def assert_runs(bundle, tmp_path):
    bare = wheels.Venv(tmp_path / "bare").install("numpy")
    model, code = graphs.save(tmp_path, support.convolution()), "result = run('openvino')"
    result = bare.evaluate(support.PROGRAM + code, model, env={"PYTHONPATH": bundle.parent})
    support.assert_ran(result, support.OPENVINO)


def test_a_wheelhouse_is_verified_and_needs_nothing_added(wheelhouse):
    found = support.report("verify", wheelhouse)
    assert (found["kind"], found["ok"]) == ("wheelhouse", True)
    again = support.report("wheelhouse", wheelhouse, PACK, "--no-index", "-f", wheelhouse)
    assert (again["added"], again["removed"]) == ([], [])


@pytest.mark.slow
def test_a_wheelhouse_gives_a_bundle_that_runs(wheelhouse, tmp_path):
    assert support.report("bundle", tmp_path, "--wheelhouse", wheelhouse)["requested"]
    assert_runs(tmp_path / "onnxruntime", tmp_path)


def test_a_bundle_is_verified_by_its_manifest_and_runs(released, tmp_path):
    released.run("-m", "uort", "bundle", tmp_path)
    bundle = tmp_path / "onnxruntime"
    found = support.report("verify", bundle)
    assert (found["kind"], found["ok"]) == ("bundle", True)
    assert_runs(bundle, tmp_path)
    (bundle / "LICENSES.md").write_text("changed")
    assert "changed  LICENSES.md" in support.uort("verify", bundle).stdout
