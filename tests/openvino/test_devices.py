"""The pack's rules for Intel's GPUs, NPUs and processors, over stand-ins for the devices."""

import json
import os
from types import SimpleNamespace

import pytest

from uort._host.devices import Device
from uort.packs import ProviderError, Request, UsageError, Workload

pack = pytest.importorskip("uort_pack_openvino.pack")
failures = pytest.importorskip("uort_pack_openvino.failures")

HINT = "INFERENCE_PRECISION_HINT"
LAPTOP, TWO_GPUS = "CPU GPU NPU", "CPU GPU.0 GPU.1"


def offers(names, cpu="FP32", vendor=0x8086):
    """As the plugin lists them: each device by itself, and again under AUTO."""
    return tuple(
        SimpleNamespace(
            ep_name=pack.NAME + suffix,
            ep_metadata={
                "ov_device": name,
                "OPTIMIZATION_CAPABILITIES": cpu if name == "CPU" else "FP16 INT8",
            },
            device=SimpleNamespace(vendor_id=vendor if name == "CPU" else 0x8086),
        )
        for suffix in ("", ".AUTO")
        for name in names.split()
    )


def configure(devices, **options):
    devices = offers(devices) if isinstance(devices, str) else devices
    (provider,) = pack.uort_pack().providers
    return pack.uort_configure(Request(provider=provider, options=options, devices=devices))


def chosen(setup):
    return [offer.ep_metadata["ov_device"] for offer in setup.devices]


def section(setup):
    """What the plugin reads: the section with the device's exact name, or AUTO's."""
    name = "AUTO" if setup.devices[0].ep_name.endswith(".AUTO") else chosen(setup)[0]
    return json.loads(setup.options["load_config"]).get(name, {})


def proposed(devices, **workload):
    settings = {"shapes": ({},), "dynamic": True, "cpus": 2, "reduced_precision": True} | workload
    return {one.label: one for one in pack.candidates.propose(Workload(**settings), devices)}


@pytest.mark.parametrize(
    ("machine", "device_type"), [(TWO_GPUS, "GPU.1"), (TWO_GPUS, "GPU"), (LAPTOP, "GPU.0")]
)
def test_options_reach_a_gpu_under_its_exact_name(machine, device_type):
    config = {"GPU": {"PERFORMANCE_HINT": "LATENCY"}}
    setup = configure(machine, device_type=device_type, precision="FP32", load_config=config)
    assert section(setup) == {HINT: "f32", "PERFORMANCE_HINT": "LATENCY"}
    assert (setup.precision, setup.on_cpu, setup.notes) == ("float32", False, ())


def test_a_gpus_own_section_wins_and_sets_the_tolerance():
    config = {"GPU.1": {HINT: "f16"}, "GPU": {HINT: "f32"}}
    first, second = (configure(TWO_GPUS, device_type=f"GPU.{n}", load_config=config) for n in "01")
    assert (section(first), first.precision) == ({HINT: "f32"}, "float32")
    assert (section(second), second.precision) == ({HINT: "f16"}, "float16")


def test_auto_hands_each_device_its_section_along_with_the_callers():
    config = {"AUTO": {"DEVICE_PROPERTIES": {"GPU.1": {"NUM_STREAMS": "2"}}}}
    setup = configure(TWO_GPUS, device_type="AUTO:GPU", precision="FP32", load_config=config)
    expected = {"GPU.0": {HINT: "f32"}, "GPU.1": {HINT: "f32", "NUM_STREAMS": "2"}}
    assert section(setup) == {"DEVICE_PROPERTIES": expected, "ENABLE_STARTUP_FALLBACK": "NO"}


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("[GPU] clEnqueueNDRangeKernel, error code: -5 CL_OUT_OF_RESOURCES", "driver error"),
        ("[GPU] out of GPU resources: CL_MEM_OBJECT_ALLOCATION_FAILURE", "out of memory"),
        ("L0 zeFenceHostSynchronize result: ZE_RESULT_ERROR_DEVICE_LOST", "driver error"),
        ("Unsupported operation of type: Loop", None),
    ],
)
def test_what_a_driver_reports_is_not_held_against_the_model(message, kind):
    failure = failures.explain(RuntimeError(message))
    assert (failure and failure.kind) == kind


@pytest.mark.parametrize(
    ("device_type", "device_id", "device", "noted"),
    [
        ("GPU", 1, "GPU.1", False),
        ("GPU_FP32", "1", "GPU.1", False),
        ("gpu", "gpu.1", "GPU.1", False),
        ("GPU.1", 1, "GPU.1", False),
        ("GPU.1", "GPU", "GPU.1", False),
        ("GPU", 0, "GPU.0", False),
        (None, "GPU.1", "GPU.1", False),
        (None, 0, "CPU", False),
        ("CPU", 1, "CPU", True),
        ("AUTO", 1, "CPU", True),
    ],
)
def test_device_id_takes_effect_or_is_noted(device_type, device_id, device, noted):
    setup = configure(TWO_GPUS, device_type=device_type, device_id=device_id)
    assert chosen(setup)[0] == device
    assert any("device_id=1 has no effect" in note for note in setup.notes) == noted


def test_a_device_id_that_contradicts_or_is_absent():
    for device_type, device_id in (("GPU.0", 1), ("GPU", "NPU")):
        with pytest.raises(UsageError, match="are different devices"):
            configure(TWO_GPUS, device_type=device_type, device_id=device_id)
    with pytest.raises(ProviderError, match=r"no GPU\.1 device, only CPU, GPU, NPU"):
        configure(LAPTOP, device_type="GPU", device_id=1)


@pytest.mark.parametrize("precision", ["FP32", "bf16"])
def test_an_npu_does_not_take_a_precision_that_it_lacks(precision):
    with pytest.raises(ProviderError, match="the NPU computes in float16"):
        configure(LAPTOP, device_type="NPU", precision=precision)
    setup = configure(LAPTOP, device_type="AUTO", precision=precision)
    assert chosen(setup) == ["CPU", "GPU"]
    assert "the NPU is left out" in setup.notes[-1]


@pytest.mark.parametrize(("precision", "notes"), [(None, 0), ("FP16", 0), ("ACCURACY", 1)])
def test_an_npu_is_judged_as_float16(precision, notes):
    setup = configure(LAPTOP, device_type="NPU", precision=precision)
    assert (setup.precision, len(setup.notes)) == ("float16", notes)


@pytest.mark.parametrize(
    ("hint", "precision"),
    [("BF16", "bfloat16"), ("bf16", "bfloat16"), ("FP16", "float16"), ("FP32", "float32")],
)
def test_a_hint_in_any_spelling_sets_the_tolerance(hint, precision):
    setup = configure(offers("CPU", "BF16 FP16"), load_config={"CPU": {HINT: hint}})
    assert (setup.precision, setup.notes) == (precision, ())


@pytest.mark.parametrize(
    ("has", "precision", "candidates"),
    [
        ("BF16 FP32", "bfloat16", {"bfloat16"}),
        ("FP32", "float32", set()),
        ("BF16 FP32 FP16", "float16", {"bfloat16", "float16"}),
    ],
)
def test_float16_is_reported_as_what_the_processor_makes_of_it(has, precision, candidates):
    setup = configure(offers("CPU", has), precision="FP16")
    assert setup.precision == precision
    assert [note.split()[-1] for note in setup.notes] == [precision] * (precision != "float16")
    assert proposed(offers("CPU", has)).keys() & {"bfloat16", "float16"} == candidates


@pytest.mark.parametrize("there", [True, False])
def test_hyper_threading_is_proposed_only_where_there_is_any(there):
    assert ("hyper-threading" in proposed(offers("CPU"), hyper_threading=there)) == there


@pytest.mark.parametrize("dynamic", [True, False])
def test_the_npu_candidate_fixes_open_shapes(dynamic):
    found = proposed(offers(LAPTOP), dynamic=dynamic)
    assert (found["NPU"].fixed_shapes, found["GPU"].fixed_shapes) == (dynamic, False)


def test_another_vendors_processor_is_noted_only_when_it_is_used():
    amd = offers("CPU GPU", vendor=0x1022)
    (note,) = configure(amd).notes
    assert "a workaround that Intel does not support" in note
    assert configure(amd, device_type="GPU").notes == configure("CPU").notes == ()


@pytest.fixture
def drivers(tmp_path, monkeypatch):
    """A folder that stands in for the system's libraries and for its list of OpenCL drivers."""
    monkeypatch.setattr(pack.drivers, "OPENCL_VENDORS", tmp_path)
    monkeypatch.setattr("uort._host.search._on_system", lambda name: [tmp_path / name])
    (tmp_path / "intel.icd").write_text(f"{tmp_path / 'libigdrcl.so'}\n")
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "library"),
    [("gpu", "libigdrcl.so"), ("gpu", "libigc.so.2"), ("npu", "libze_intel_npu.so.1")],
)
def test_records_are_tied_to_the_drivers_libraries(drivers, monkeypatch, kind, library):
    content = next(pack.LIBRARIES.glob("*tbbmalloc_proxy*")).read_bytes()
    monkeypatch.setattr(pack, "pci_devices", lambda: [Device(kind, 0x8086, 0x7D55)])
    (drivers / library).write_bytes(content)
    os.utime(drivers / library, (10**9, 10**9))
    before = pack.uort_availability().versions
    assert before == pack.uort_availability().versions
    (drivers / library).write_bytes(content)
    assert pack.uort_availability().versions[library] != before[library]

    monkeypatch.setattr(pack, "pci_devices", lambda: [Device("gpu", 0x10DE, 0x2684)])
    elsewhere = pack.uort_availability()
    assert (elsewhere.devices, elsewhere.versions) == (("CPU",), {})


def test_records_are_tied_to_the_version_that_the_system_reports(drivers, monkeypatch):
    monkeypatch.setattr(pack, "pci_devices", lambda: [Device("npu", 0x8086, 0x643E)])
    monkeypatch.setattr(Device, "driver_version", lambda _: "32.0.100.4023")
    assert pack.uort_availability().versions == {"driver for 8086:643e": "32.0.100.4023"}
