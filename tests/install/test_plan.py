"""What `uort install` decides, for made-up environments and machines."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.doctor.test_hardware import GTX_1060, INTEL_GPU, RADEON, RTX_4090, device
from tests.install.support import INIT, Site
from tests.runtimes.conftest import source  # noqa: F401
from tests.shipping.support import make_wheel
from tests.support import wheels
from uort import UortError, UsageError
from uort._packs import catalog
from uort._packs.supply import hardware
from uort._packs.supply.hardware import Accelerator
from uort._version import __version__
from uort_build import repository
from uort_build.project import Project

CUDA, CUDA12 = "install uort-pack-cuda", "install uort-pack-cuda12"
PASCAL = f"{CUDA12}[pascal]"
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def with_cuda(site):
    site.add("nvidia-cudnn-cu13", "9.20", {CUDNN: "13"})
    return site.add("uort-pack-cuda", needs=["nvidia-cudnn-cu13"])


def with_gpu_build(site, versions=""):
    site.add("onnxruntime-gpu", "1.31.0", {INIT: "gpu"})
    return site.add("app", "2.0", needs=[f"onnxruntime-gpu[cuda]{versions}"])


@pytest.mark.parametrize(
    ("names", "devices", "expected"),
    [
        ([], [], set()),
        ([], [RTX_4090, INTEL_GPU], {CUDA, "install uort-pack-openvino"}),
        ([], [RADEON], {"install onnxruntime-ep-webgpu"}),
        (["cuda"], [], {CUDA}),
        (["CUDAExecutionProvider"], [GTX_1060], {PASCAL}),
        (["uort_pack_cuda"], [GTX_1060], {CUDA}),
        (["cuda12"], [RTX_4090, INTEL_GPU], {CUDA12}),
        (["trt[full]"], [], {CUDA, "install uort-pack-tensorrt[full]"}),
        (["tensorrt"], [GTX_1060], {PASCAL, "install uort-pack-tensorrt-cuda12"}),
        (["tensorrt", "cuda12"], [], {CUDA12, "install uort-pack-tensorrt-cuda12"}),
        (["onnxruntime-gpu[cuda]"], [], {CUDA, "stand in onnxruntime-gpu==1.32.0+uort"}),
    ],
)
def test_names_and_hardware(site, names, devices, expected):
    assert site.steps(*names, devices=devices) == expected


@pytest.mark.parametrize(("capability", "steps"), [(80, set()), (90, {CUDA})])
def test_arms_cuda_pack_is_offered_only_where_it_has_code(site, capability, steps):
    gpu = replace(RTX_4090, capability=capability)
    assert site.steps(devices=[gpu], platform=catalog.LINUX_ARM) == steps


def test_forward_compatible_libraries_count_for_more_than_the_drivers_series(site):
    assert site.steps(devices=[replace(RTX_4090, driver_version="550.1", cuda=13)]) == {CUDA}


def test_a_gpu_on_a_vulkan_driver_gets_webgpu(site):
    gpu = Accelerator(kind="gpu", name="", vendor_id=0x10DE, device_id=0x102D, driver="nouveau")
    assert site.steps(devices=[gpu]) == {"install onnxruntime-ep-webgpu"}


@pytest.mark.parametrize(("version", "expected"), [("1.0.0+rocm10", 0), ("0.0.0", 1)])
def test_migraphx_drives_a_radeon_unless_it_is_the_placeholder(site, version, expected):
    assert len(site.add("onnxruntime-ep-migraphx", version).steps(devices=[RADEON])) == expected


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["cdua"], "no pack named 'cdua'"),
        (["cuda[a b]"], "no pack named"),
        ([""], "no pack named ''"),
        (["dml"], "no uort-pack-dml for linux-x86_64"),
        (["uort-pack-cuda", "cuda12"], "cannot share an environment"),
        (["migraphx"], "on PyPI is empty"),
    ],
)
def test_a_mistake_is_named(site, names, words):
    with pytest.raises(UsageError, match=words):
        site.plan(*names)


def test_a_pack_that_will_not_run_is_pointed_out(site):
    (note,) = site.plan("cuda", devices=[device(0x10DE, 0x102D, "470.1")]).notes
    assert note == "uort-pack-cuda will not run on the 10de with driver 470.1."


def test_pytorch_decides_between_the_cuda_packs(site):
    site.add_pytorch(12)
    assert site.steps(devices=[RTX_4090]) == site.steps("cuda") == {CUDA12}
    with pytest.raises(UortError, match=r"torch 2\.9 requires nvidia-cudnn-cu12==9\.10, which"):
        site.plan("uort-pack-cuda")


def test_a_wrong_cuda_pack_is_swapped_with_what_builds_on_it(site):
    with_cuda(site).add("uort-pack-tensorrt", needs=["uort-pack-cuda"])
    site.add("uort-all", needs=["uort-pack-tensorrt"])
    assert site.steps(devices=[GTX_1060, RTX_4090]) == set()
    gone = ("uort-pack-cuda", "nvidia-cudnn-cu13", "uort-pack-tensorrt", "uort-all")
    swap = {PASCAL, "install uort-pack-tensorrt-cuda12", *(f"remove {name}" for name in gone)}
    assert site.steps(devices=[GTX_1060]) == site.steps("cuda12[pascal]") == swap


def test_what_stays_is_reinstalled_only_if_it_was_overwritten(site):
    with_cuda(site).add("nvidia-cudnn-cu12", "9.10", {CUDNN: "12"})
    assert site.steps() == {"remove nvidia-cudnn-cu12", "reinstall nvidia-cudnn-cu13==9.20"}
    (site.path / CUDNN).write_text("13")
    assert site.steps() == {"remove nvidia-cudnn-cu12"}


@pytest.mark.parametrize(
    ("name", "gone"),
    [("cuda", {"uort-pack-cuda12"}), ("cuda12", {"uort-pack-cuda", "nvidia-cudnn-cu13"})],
)
def test_of_both_cuda_packs_the_named_one_stays(site, name, gone):
    assert with_cuda(site).add("uort-pack-cuda12").steps(name) == {f"remove {n}" for n in gone}


def test_a_damaged_pack_and_a_missing_dependency(site):
    site.add("uort-pack-openvino", files={"lib.so": "right"}, needs=["six>=1"])
    assert site.steps("openvino") == {"install six>=1"}
    (site.path / "lib.so").write_text("wrong")
    assert site.steps("openvino") == {"reinstall uort-pack-openvino"}


def test_a_build_is_replaced_whichever_pack_is_named(site):
    assert with_gpu_build(site).steps("openvino") == {
        CUDA,
        "install uort-pack-openvino",
        "stand in onnxruntime-gpu==1.32.0+uort",
        "reinstall onnxruntime==1.32.0",
    }


def test_a_pin_chooses_the_pack_that_meets_it(site):
    assert {CUDA12, "stand in onnxruntime-gpu==1.26.0+uort"} < with_gpu_build(site, "<1.27").steps()


@pytest.mark.parametrize("versions", ["==1.31.0", "<1.24", ">1.32.0", " @ https://a.test/a.whl"])
def test_a_pin_that_no_pack_meets_is_reported_with_its_holder(site, versions):
    with pytest.raises(UortError, match=rf"^app 2\.0 requires onnxruntime-gpu{versions}, but"):
        with_gpu_build(site, versions).plan()


def test_an_extra_counts_only_if_something_asks_for_it(site):
    site.add("speech", needs=["onnxruntime-directml>=1.20; extra == 'gpu'"])
    assert site.steps(platform=catalog.WINDOWS) == set()
    assert site.add("app", needs=["speech[gpu]"]).steps(platform=catalog.WINDOWS) == {
        "install uort-pack-dml",
        "stand in onnxruntime-directml==1.30.0+uort",
    }


def test_a_build_that_no_pack_replaces_is_kept(site):
    files = {INIT: "vitis"}
    site.add("onnxruntime-vitisai", "1.27.0", files)
    stand_in = "stand in onnxruntime==1.27.0+uort"
    assert site.steps(devices=[RADEON], platform=catalog.WINDOWS) == {stand_in}

    (site.path / INIT).write_text("stock")
    with pytest.raises(UsageError, match="onnxruntime-vitisai must be reinstalled"):
        site.plan()
    wheel = make_wheel(site.links, "onnxruntime-vitisai", "1.27.0", files=files)
    assert site.steps() == {stand_in, "reinstall onnxruntime-vitisai==1.27.0"}
    assert site.plan().steps[-1].location.wheel == wheel


def test_a_kept_build_that_is_too_old_is_left_to_serve(site):
    planned = site.remove("onnxruntime").add("onnxruntime-vitisai", "1.23.2", {INIT: "old"}).plan()
    assert planned.steps == []
    assert "onnxruntime-vitisai 1.23.2 is too old for UORT" in planned.notes[0]


def test_a_plain_runtime_that_is_too_old_is_upgraded_only_for_a_pack(site):
    site.remove("onnxruntime").add("onnxruntime", "1.20.0", {INIT: "old"})
    assert site.steps() == set()
    assert site.steps("openvino") == {"install uort-pack-openvino", "install onnxruntime>=1.26"}


@pytest.mark.parametrize("installer", ["conda", "debian", "rpm", ""])
def test_a_build_of_another_installer_gets_its_pack_beside_it(site, installer):
    files = {INIT: "gpu", "{info}/INSTALLER": installer}
    site.remove("onnxruntime").add("onnxruntime-gpu", "1.31.0", files)
    assert site.steps() == site.steps("onnxruntime-gpu") == {CUDA}
    assert "is left as it is" in site.plan().notes[0]


def test_a_conda_package_that_names_pip_is_condas(site):
    with_gpu_build(site.remove("onnxruntime"))
    record = site.path.parent / "conda-meta/onnxruntime-1.31.0.json"
    record.parent.mkdir()
    record.write_text('{"files": ["site/onnxruntime_gpu-1.31.0.dist-info/RECORD"]}')
    assert site.steps() == {CUDA}


def test_a_library_of_condas_is_never_removed(site):
    site.add("nvidia-cudnn-cu12", "9.10", {"{info}/INSTALLER": "conda"})
    with pytest.raises(UortError, match="conda installed nvidia-cudnn-cu12, which cannot share"):
        site.plan("uort-pack-cuda")


@pytest.mark.parametrize("sign", ["build", "library", "pack"])
def test_with_no_gpu_in_sight_the_cuda_release_stays(site, sign):
    if sign == "build":
        facts = {"onnxruntime/capi/build_and_package_info.py": "cuda_version = '12.8'"}
        site.remove("onnxruntime").add("onnxruntime-gpu", "1.26.0", {INIT: "gpu", **facts})
    else:
        site.add("nvidia-cudnn-cu12" if sign == "library" else "uort-pack-cuda12")
    assert [pack.entry.name for pack in site.plan("cuda").packs] == ["cuda12"]
    assert [pack.entry.name for pack in site.plan("cuda", devices=[RTX_4090]).packs] == ["cuda"]


@pytest.mark.parametrize(("gpu", "steps"), [(RTX_4090, set()), (GTX_1060, {"install cudnn<9.11"})])
def test_cudnn_is_capped_only_for_the_cards_that_need_it(site, gpu, steps):
    site.add("cudnn", "9.19").add("uort-pack-cuda12", needs=["cudnn<9.11; extra == 'pascal'"])
    assert site.steps("cuda12", devices=[gpu]) == steps


def test_every_pack_is_brought_to_the_cores_release(site):
    site.add("uort-pack-openvino", "0.1.0").add("uort-all", "0.1.0")
    make_wheel(site.links, "uort-all", __version__)
    assert site.steps("cuda") == {CUDA, "install uort-pack-openvino", "install uort-all"}


def test_a_name_that_pip_freeze_would_list_bare_is_pointed_out(site):
    site.add("uort-pack-openvino")
    assert site.plan("openvino").notes[0].startswith("`pip freeze` lists uort-pack-openvino by")
    assert site.plan("cuda").notes == []  # The change records its wheel.


def test_damaged_metadata_holds_nothing(site):
    site.add("broken", needs=["not a requirement"])
    assert site.steps("cuda") == {CUDA}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    names=st.lists(st.sampled_from(["cuda", "tensorrt", "openvino", "webgpu"]), max_size=2),
    devices=st.lists(st.sampled_from([RTX_4090, GTX_1060, INTEL_GPU, RADEON]), max_size=2),
    before=st.sets(st.sampled_from([with_cuda, with_gpu_build])),
)
def test_following_a_plan_leaves_nothing_to_do(tmp_path_factory, names, devices, before):
    site = Site(tmp_path_factory.mktemp("site"))
    for prepare in before:
        prepare(site)
    for step in site.plan(*names, devices=devices).steps:
        site.remove(step.name)
        if step.action != "remove":
            files = {INIT: "stock"} if step.name == "onnxruntime" else {}
            site.add(step.name, step.requirement.partition("==")[2] or "1", files)
    assert site.steps(*names, devices=devices) == set()


@pytest.mark.parametrize("name", wheels.PACKS)
def test_the_catalog_agrees_with_each_pack(name):
    entry = catalog.BY_DISTRIBUTION[name]
    project = Project(repository.folder(name))
    needed = {requirement.name for requirement in project.metadata.dependencies}
    assert needed & set(wheels.PACKS) == {entry.requires} - {""}
    assert project.donor.version.startswith(entry.runtime)
    platforms = {
        catalog.LINUX: "linux_x86_64",
        catalog.LINUX_ARM: "linux_aarch64",
        catalog.WINDOWS: "win_amd64",
        catalog.WINDOWS_ARM: "win_arm64",
    }
    for python in catalog.PYTHONS:
        built = {
            p for p, tag in platforms.items() if wheels.supports(name, wheels.Target(tag, python))
        }
        assert built == set(entry.megabytes)


@pytest.mark.parametrize(
    ("platform", "system"), [(catalog.LINUX, "linux"), (catalog.WINDOWS, "windows")]
)
@pytest.mark.parametrize("name", ["cuda", "cuda12"])
def test_the_catalog_agrees_with_the_cuda_packs_code(source, name, platform, system):  # noqa: F811
    entry = catalog.find(name)
    code = source("uort_pack_cuda.remedies").CODE[entry.cuda, system]
    for capability in range(30, 200):
        gpu = replace(RTX_4090, capability=capability)
        assert hardware.drives(entry, gpu, platform) == code.runs_on(capability), capability
