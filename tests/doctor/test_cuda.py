"""What the CUDA packs tell the doctor, with their real libraries above a fake driver."""

import pytest

from tests import emulator
from tests.doctor import support
from tests.shipping.support import make_wheel
from uort._packs import catalog

pytestmark = pytest.mark.wheels

slow = pytest.mark.slow
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"


@pytest.fixture
def installation(everything, tmp_path):
    """A copy to break, on a machine with a GPU that the pack suits."""
    venv = support.copy_of(everything.venv, tmp_path / "venv")
    venv.uninstall("uort-all", "uort-pack-openvino")
    installation = support.Installation(venv, "uort-all", "uort-all-cuda12")
    installation.env |= emulator.variables(emulator.ADA, stub_cuda=True)
    return installation


def on(machine, installation, **variables):
    return installation.diagnose(env=emulator.variables(machine) | variables)


def test_with_no_gpu_each_provider_is_explained(everything):
    report = on(emulator.NO_DRIVER, everything)
    assert report.faults == []
    assert "no NVIDIA driver" in report["runtime"]["reason"]
    for name in ("tensorrt", "tensorrt-rtx", "cuda"):
        status = report.provider(name)
        assert status["state"] == "installed"
        assert "no NVIDIA driver is installed" in status["reason"]
        assert status["fix"]
    assert report.provider("openvino")["state"] == "working"


def test_a_container_started_without_its_gpu(everything):
    report = on(emulator.NO_DRIVER, everything, KUBERNETES_SERVICE_HOST="set")
    (finding,) = (f for f in report["findings"] if f["code"] == "container-without-gpu")
    assert "--gpus all" in finding["fix"]


@pytest.mark.parametrize(
    ("machine", "code", "problem", "fix"),
    [
        (emulator.PASCAL, "gpu-too-old", "GTX 1060", "uort install cuda12"),
        (emulator.OLD_DRIVER, "driver-too-old", "550.163.01", "uort install cuda12"),
        (emulator.BLACKWELL_SERVER, "gpu-unsupported", "B200", "uort install cuda12"),
        pytest.param(emulator.ANCIENT_DRIVER, "driver-too-old", "470", "driver 580", marks=slow),
        pytest.param(emulator.DRIVER_UPDATED, "driver-mismatch", "updated", "restart", marks=slow),
    ],
)
def test_an_unsuitable_driver_or_gpu(everything, machine, code, problem, fix):
    report = on(machine, everything)
    finding = report.only(code)
    assert problem in finding["problem"]
    assert fix in finding["fix"]
    assert (report["ok"], report["runtime"]["name"]) == (True, "stock")


@slow
def test_the_other_pack_fixes_an_old_gpu(installation):
    installation.env |= emulator.variables(emulator.PASCAL)
    report = installation.repair(installation.diagnose().only("gpu-too-old"))
    assert report.provider("cuda")["state"] == "available"
    assert (report["runtime"]["name"], report["runtime"]["version"]) == ("cuda12", "1.26.0")
    assert report["runtime"]["stock_version"] == catalog.CORE_RUNTIME


@slow
def test_a_missing_wheel_is_named(installation):
    installation.venv.uninstall("nvidia-cufft")
    report = installation.diagnose()
    assert (
        "libcufft.so.12 is missing: it comes with nvidia-cufft" in report.provider("cuda")["reason"]
    )
    cuda = installation.repair(report.only("requirement-unmet")).provider("cuda")
    # Everything now loads, and NVIDIA's stub driver refuses the first call.
    assert (cuda["state"], "34" in cuda["reason"]) == ("available", True)
    assert "RTX 4090" in cuda["devices"][0]


@slow
@pytest.mark.parametrize("wheel", ["a small one", "NVIDIA's"])
def test_cudnn_overwritten_by_the_other_release(installation, tmp_path, wheel):
    size = (installation.site / CUDNN).stat().st_size
    small = make_wheel(tmp_path, "nvidia-cudnn-cu12", "9.10", files={CUDNN: "for CUDA 12"})
    installation.venv.install("--no-deps", small if "small" in wheel else "nvidia-cudnn-cu12<9.11")

    (finding,) = (f for f in installation.diagnose().faults if f["code"] == "cudnn-clash")
    assert "overwrite each other" in finding["problem"]
    installation.repair(finding)
    assert (installation.site / CUDNN).stat().st_size == size


@slow
def test_both_cuda_packs(installation):
    installation.venv.install("--no-deps", "uort-pack-cuda12")
    (finding,) = (f for f in installation.diagnose().faults if f["code"] == "two-cuda-packs")
    assert "uort-pack-cuda12" not in installation.repair(finding)["packages"]


def test_pytorch_for_the_other_cuda_is_read_and_not_imported(installation, tmp_path):
    files = {
        "torch/__init__.py": "import os; os.abort()",
        "torch/version.py": "__version__ = '2.9.1+cu128'\ncuda: Optional[str] = '12.8'\n",
    }
    installation.venv.install(make_wheel(tmp_path, "torch", "2.9.1", files=files))
    finding = installation.diagnose().only("pytorch-other-cuda")
    assert finding["problem"].startswith("PyTorch is built for CUDA 12 and uort-pack-cuda for")
    assert "uort install cuda12" in finding["fix"]


@slow
def test_real_pytorch_for_the_other_cuda(installation):
    installation.venv.install("torch==2.9.1")
    report = installation.diagnose()
    finding = report.only("pytorch-other-cuda")
    assert installation.repair(finding)["runtime"]["name"] == "cuda12"
    assert (
        installation.venv.evaluate("import onnxruntime, torch; result = torch.version.cuda")
        == "12.8"
    )


@slow
def test_a_carried_runtime_that_will_not_import(installation):
    support.truncate(
        installation.file("uort_pack_cuda/runtime/onnxruntime/capi/*pybind11_state*.so")
    )
    report = installation.diagnose()
    assert report["runtime"]["name"] == "stock"
    finding = report.only("file-damaged")
    assert installation.repair(finding)["runtime"]["name"] == "cuda"
