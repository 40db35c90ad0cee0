"""Which runtime each machine gets, and what it is told. The driver is fake; the rest is real."""

import json
import zipfile

import pytest

from tests import emulator
from tests.runtimes.support import MAPPED, PROVIDERS, SIGMOID, STATE, configure
from tests.support import wheels

pytestmark = pytest.mark.wheels


def survey(venv, machine, **variables):
    return venv.evaluate(PROVIDERS, env=emulator.variables(machine) | variables)


@pytest.mark.parametrize(
    ("machine", "has_rtx"),
    [
        (emulator.TURING, False),
        (emulator.ADA, True),
        (emulator.HOPPER, False),
        (emulator.BLACKWELL, True),
        (emulator.FORWARD_COMPATIBLE, False),
    ],
    ids=["Turing", "Ada", "Hopper", "Blackwell", "forward-compatible driver"],
)
def test_a_gpu_that_the_build_has_code_for_gets_the_cuda_runtime(cuda, machine, has_rtx):
    found = survey(cuda, machine)
    assert (found["name"], found["warnings"]) == ("cuda", [])
    assert found["listed"] == [
        "CUDAExecutionProvider",
        *["NvTensorRTRTXExecutionProvider"] * has_rtx,
        *("OpenVINOExecutionProvider", "CPUExecutionProvider"),
    ]
    assert machine.gpus[0].name in found["cuda"]["devices"][0]


@pytest.mark.parametrize(
    ("machine", "reason", "fix"),
    [
        (emulator.NO_DRIVER, "no NVIDIA driver", "GPU"),
        (emulator.NO_GPU, "found no GPU", "GPU"),
        (emulator.PASCAL, "GTX 1060 (compute capability 6.1); uort-pack-cuda12 is", "cuda12"),
        (emulator.OLD_DRIVER, "too old: CUDA 13 needs 580 or newer; uort-pack-cuda12 is", "cuda12"),
        (
            emulator.BLACKWELL_SERVER,
            "B200 (compute capability 10.0); uort-pack-cuda12 is",
            "cuda12",
        ),
        (emulator.ANCIENT_DRIVER, "470.256.02 is too old", "install NVIDIA driver 580"),
        (emulator.KEPLER, "not for Tesla K80", "no CUDA pack has code"),
        (emulator.DRIVER_UPDATED, "the old one is still running", "restart"),
        (emulator.OLD_DRIVER._replace(cuda=12040), "550.163.01 is too old", "cuda12"),
    ],
    ids=[
        "no driver",
        "no GPU",
        "Pascal",
        "old driver",
        "B200",
        "470",
        "Kepler",
        "updated",
        "12.4",
    ],
)
def test_any_other_machine_gets_stock_and_the_way_forward(cuda, machine, reason, fix):
    found = survey(cuda, machine)
    assert (found["name"], found["warnings"]) == ("stock", [])
    assert found["listed"][0] == "OpenVINOExecutionProvider"
    assert reason in found["cuda"]["reason"]
    assert fix in found["cuda"]["fix"]


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        (emulator.PASCAL, "cuda12"),
        (emulator.OLD_DRIVER, "cuda12"),
        (emulator.BLACKWELL_SERVER, "cuda12"),
        (emulator.ANCIENT_DRIVER, "stock"),
        (emulator.KEPLER, "stock"),
    ],
    ids=["Pascal", "old driver", "B200 by PTX", "470", "Kepler"],
)
def test_the_cuda_12_pack_serves_the_older_machines(cuda12, machine, name):
    assert cuda12.evaluate(STATE, env=emulator.variables(machine))["name"] == name


@pytest.mark.parametrize(
    ("variables", "device_id"),
    [
        ({}, 0),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, 1),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1"}, 0),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "0"}, None),
        ({"CUDA_VISIBLE_DEVICES": emulator.uuid(0)}, None),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, None),
    ],
)
def test_of_two_different_gpus_only_a_visible_and_suitable_one_counts(cuda, variables, device_id):
    found = survey(cuda, emulator.TWO_GPUS, **variables)
    rtx_4090 = f"device_id {device_id}: NVIDIA GeForce RTX 4090 (compute capability 8.9)"
    assert found["cuda"]["devices"] == ([] if device_id is None else [rtx_4090])
    assert found["name"] == "cuda"  # The program may yet change the variables.


def test_among_unlike_gpus_cuda_itself_says_which_device_id_is_which(cuda):
    # CUDA rates the older V100 faster, and so numbers it first.
    machine = emulator.Machine((emulator.T4, emulator.V100), ordinals=(1, 0))
    asked = [{}, {"device_id": "1"}, {"device_id": 0}, {"device_id": 2}, {"device_id": -1}]
    default, named, unsuited, absent, negative = configure(
        cuda, "uort_pack_cuda", *asked, env=emulator.variables(machine)
    )
    assert default["options"] == named["options"] == {"device_id": "1"}
    assert "not for Tesla V100" in unsuited["reason"]
    assert "leave out device_id" in unsuited["fix"]
    assert "device_id 2: 0 is Tesla V100-SXM2-16GB; 1 is Tesla T4" in absent["reason"]
    assert absent["error"] == negative["error"] == "ProviderError"


def test_importing_and_listing_load_nothing_of_cuda(cuda):
    code = f"""{PROVIDERS}{MAPPED}{SIGMOID}
onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feed)
result = result["name"], mapped("libcu", "libnvrtc", "tensorrt", "providers_cuda")
"""
    assert cuda.evaluate(code, env=emulator.variables(emulator.ADA)) == ["cuda", []]


@pytest.mark.parametrize(
    ("machine", "name"),
    [(emulator.PASCAL, "cuda12"), (emulator.ADA, "cuda")],
    ids=["Pascal", "Ada"],
)
def test_both_cuda_packs_together_are_reported(cuda, cuda12, tmp_path, machine, name):
    (tmp_path / "uort_pack_cuda12").symlink_to(cuda12.site_packages / "uort_pack_cuda12")
    found = survey(cuda, machine, PYTHONPATH=tmp_path)
    assert (found["name"], found["cuda"]["available"]) == (name, False)
    assert "both installed" in found["cuda"]["reason"]
    assert found["cuda"]["fix"].endswith(f"uort install {name}")


@pytest.mark.parametrize("name", ["uort-pack-cuda", "uort-pack-cuda12"])
@pytest.mark.parametrize(
    "target",
    [wheels.HOST, pytest.param(wheels.WINDOWS, marks=pytest.mark.wine)],
    ids=["linux", "windows"],
)
def test_what_each_pack_believes_of_the_other_is_what_was_built(cuda, source, name, target):
    system = "windows" if target == wheels.WINDOWS else "linux"
    with zipfile.ZipFile(wheels.build(name, target)) as wheel:
        built = json.loads(wheel.read(f"{name.replace('-', '_')}/donor.json"))["cuda"]
    believed = source("uort_pack_cuda.remedies").CODE[12 if "12" in name else 13, system]
    assert believed == (tuple(built["sass"]), tuple(built["ptx"]))
