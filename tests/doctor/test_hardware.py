"""The packs that the doctor recommends for hardware that has none."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wheels
from uort._doctor import advice
from uort._packs import catalog
from uort._packs.supply import hardware
from uort._packs.supply.hardware import Accelerator

LINUX, WINDOWS = "linux-x86_64", "windows-x86_64"


def device(vendor, number, driver="", kind="gpu"):
    ids = {"vendor_id": vendor, "device_id": number}
    return Accelerator(kind=kind, name=f"{vendor:x}", driver_version=driver, **ids)


RTX_4090, GTX_1060 = device(0x10DE, 0x2684, "580.95.05"), device(0x10DE, 0x1C03, "580.95.05")
INTEL_GPU, INTEL_NPU = device(0x8086, 0x7D55), device(0x8086, 0x7D1D, kind="npu")
RADEON = device(0x1002, 0x744C)


def advise(devices, providers, platform):
    return advice.recommend(hardware.idle(devices, providers, platform), platform)


def recommended(devices, platform, providers=()):
    found = [f.problem for f in advise(devices, providers, platform)]
    return (
        re.search(r"To use it, install (.*): a download of about (.*?B)", found[0]).groups()
        if found
        else None
    )


@pytest.mark.parametrize(
    ("devices", "platform", "expected"),
    [
        ([RTX_4090] * 16, LINUX, ("uort-pack-cuda", "1.5 GB")),
        ([device(0x10DE, 0x2684, "550.54.15")], LINUX, ("uort-pack-cuda12", "2.0 GB")),
        ([GTX_1060], LINUX, ("uort-pack-cuda12", "2.0 GB")),
        ([GTX_1060, RTX_4090], LINUX, ("uort-pack-cuda12", "2.0 GB")),
        ([RTX_4090, INTEL_GPU], LINUX, ("uort-pack-cuda and uort-pack-openvino", "1.6 GB")),
        ([RADEON], LINUX, ("onnxruntime-ep-webgpu", "7 MB")),
        ([RADEON, INTEL_GPU], WINDOWS, ("uort-pack-dml", "27 MB")),
        ([INTEL_GPU, INTEL_NPU], WINDOWS, ("uort-pack-openvino", "75 MB")),
        ([device(0x10DE, 0x102D)], LINUX, None),  # A Tesla K80, which no pack has code for.
        ([device(0x1A03, 0x2000)], LINUX, None),  # A server's console.
        ([RADEON], "macos-x86_64", None),
    ],
)
def test_the_smallest_set(devices, platform, expected):
    assert recommended(devices, platform) == expected


def test_the_makers_provider_is_mentioned_beside_a_smaller_one():
    (finding,) = advise([device(0x10DE, 0x2684, "32.0.15.8129")], (), WINDOWS)
    assert "install uort-pack-dml" in finding.problem
    assert finding.problem.endswith("The maker's own provider is in uort-pack-cuda (1.3 GB).")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([RTX_4090, GTX_1060, INTEL_GPU, INTEL_NPU, RADEON]), min_size=1),
    st.sampled_from([LINUX, WINDOWS]),
)
def test_following_the_advice_ends_it(devices, platform):
    names = recommended(devices, platform)[0].split(" and ")
    providers = [catalog.BY_DISTRIBUTION[name].provider for name in names]
    assert recommended(devices, platform, providers) is None


@pytest.mark.wheels
@pytest.mark.parametrize("name", ["uort-pack-openvino", "uort-pack-dml"])
def test_the_sizes_are_those_of_the_wheels(name):
    offer = catalog.BY_DISTRIBUTION[name]
    size = wheels.build(name, wheels.WINDOWS).stat().st_size
    assert offer.megabytes[WINDOWS] == pytest.approx(size / 1e6, rel=0.1)


@pytest.mark.wheels
@pytest.mark.slow
def test_a_gpu_on_the_bus_gets_its_pack(bare, tmp_path):
    if wheels.call("sh", "-c", "unshare --map-root-user --mount true", check=False).returncode:
        pytest.skip("faking the PCI bus needs a mount namespace")
    slot = tmp_path / "bus" / "0000:00:02.0"
    slot.mkdir(parents=True)
    for name, value in {"class": "0x030000", "vendor": "0x8086", "device": "0x7d55"}.items():
        (slot / name).write_text(f"{value}\n")
    script = 'mount --bind "$0" /sys/bus/pci/devices && exec "$1" -m uort doctor'
    command = "unshare", "--map-root-user", "--mount", "sh", "-c", script, slot.parent

    before = bare.venv.command(*command, bare.venv.python, env=bare.env).stdout
    assert "Intel GPU 8086:7d55, no driver" in before
    bare.shell(re.search(r"Fix: (.*)", before)[1])
    after = bare.venv.command(*command, bare.venv.python, env=bare.env).stdout
    assert "No installed pack drives" not in after
    assert re.search(r"openvino +working", after)
