"""What `uort uninstall` decides, for made-up environments."""

import pytest

from tests.install.support import INIT, Site
from uort import UortError, UsageError
from uort._install import ledger, removal
from uort._install.ledger import Change, Original
from uort._packs.supply.settings import Sources

PACK = {"{info}/entry_points.txt": "[uort.packs]\npack = pack"}
REQUESTED, BY_UV = {"{info}/REQUESTED": ""}, {"{info}/INSTALLER": "uv"}
STAND_IN = "1.32.0+uort"


def original(version, *requires):
    return Original(version, "", "", list(requires), overwritten=False)


@pytest.fixture
def site(tmp_path):
    """The core, and the CUDA pack in the place of onnxruntime-gpu."""
    site = Site(tmp_path).remove("onnxruntime").add("uort-core", needs=["numpy", "rich"])
    site.add("numpy").add("rich", needs=["pygments"]).add("pygments").add("cudnn", "9.20")
    site.add("uort-pack-cuda", files=PACK, needs=["uort-core", "cudnn"])
    site.add("onnxruntime-gpu", STAND_IN, needs=["uort-pack-cuda"])
    remember(site, cudnn=Change(None, "9.20"), gpu=Change(original("1.30.0", "numpy"), STAND_IN))
    return site


def remember(site, gpu=None, **changes):
    entries = {"onnxruntime-gpu": gpu} if gpu else {}
    ledger.write(entries | changes, site.path / ledger.NAME)


def plan(site, *names):
    return removal.make(names, site.survey(), Sources())


def steps(site, *names):
    return {f"{step.action} {step.requirement}" for step in plan(site, *names).steps}


def removed(*names):
    return {f"remove {name}" for name in names}


def test_a_pack_leaves_with_its_libraries_and_its_build_comes_back(site):
    expected = removed("uort-pack-cuda", "cudnn") | {"restore onnxruntime-gpu==1.30.0"}
    assert steps(site, "cuda") == expected


def test_all_of_uort_leaves_but_for_what_the_build_needs(site):
    expected = removed("uort-core", "uort-pack-cuda", "cudnn", "rich", "pygments")
    assert steps(site) == expected | {"restore onnxruntime-gpu==1.30.0"}


@pytest.mark.parametrize("files", [REQUESTED, BY_UV])
def test_what_the_user_may_have_asked_for_stays_with_its_needs(site, files):
    site.add("rich", files=files, needs=["pygments"])
    assert not steps(site) & removed("rich", "pygments")
    assert plan(site).notes[0].endswith(" rich")


def test_a_library_that_another_package_needs_stays(site):
    site.add("torch", needs=["cudnn"])
    assert "remove cudnn" not in steps(site) | steps(site, "cuda")


def test_the_packs_that_build_on_one_leave_with_it(site):
    site.add("uort-pack-tensorrt", files=PACK, needs=["uort-pack-cuda"])
    site.add("uort-all", needs=["uort-pack-tensorrt"])
    assert steps(site, "cuda") > removed("uort-pack-tensorrt", "uort-all")
    assert steps(site, "tensorrt") == removed("uort-pack-tensorrt", "uort-all")


def test_a_library_goes_back_to_its_version_unless_it_was_changed_since(site):
    remember(site, cudnn=Change(original("9.5"), "9.20"))
    assert "restore cudnn==9.5" in steps(site, "cuda")
    site.add("torch", needs=["cudnn>=9.10"])
    assert "restore cudnn==9.5" not in steps(site, "cuda")
    site.remove("torch").remove("cudnn").add("cudnn", "9.21", REQUESTED)
    assert not [step for step in steps(site, "cuda") if "cudnn" in step]


def test_a_stand_in_that_replaced_nothing_gives_a_build_only_to_who_needs_it(site):
    remember(site, gpu=Change(None, STAND_IN))
    assert "remove onnxruntime-gpu" in steps(site, "cuda")
    site.add("app", needs=["onnxruntime-gpu>=1.20"])
    assert "restore onnxruntime-gpu>=1.20" in steps(site, "cuda")


def test_a_stand_in_that_is_not_on_record_gives_the_newest_build(site):
    (site.path / ledger.NAME).unlink()
    assert "restore onnxruntime-gpu" in steps(site)
    assert "remove numpy" not in steps(site)


def test_a_build_and_a_plugin_of_the_users_stay(site):
    site.add("onnxruntime", "1.32.0", {INIT: ""}).add("onnxruntime-ep-webgpu")
    assert not steps(site) & removed("onnxruntime", "onnxruntime-ep-webgpu")


def test_what_stands_in_the_way_is_named(site):
    with pytest.raises(UsageError, match="'dml' is not there"):
        plan(site, "dml")
    site.add("app", "2.0", needs=["uort-core"])
    with pytest.raises(UortError, match=r"app 2\.0 requires uort-core"):
        plan(site)
    site.add("uort-pack-cuda", files=PACK | {"{info}/INSTALLER": "conda"})
    with pytest.raises(UortError, match="uort-pack-cuda belongs to conda"):
        plan(site, "cuda")


@pytest.mark.parametrize(
    ("text", "words"), [("[", "is damaged"), ('{"format": 2}', "later release")]
)
def test_a_ledger_that_cannot_be_read_is_named(site, text, words):
    (site.path / ledger.NAME).write_text(text)
    with pytest.raises(UortError, match=words):
        plan(site)
