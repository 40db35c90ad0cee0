"""The NVIDIA packs' rules that need no library: visibility, GPU code, profiles and caches."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uort._host import devices
from uort.hardware import nvml
from uort.packs import Request, Setup, Workload

quick = settings(max_examples=100, derandomize=True, deadline=None)

VERSION = (
    "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build  (root@b)\n"
    "GCC version:  gcc version 12.2.0 (Debian 12.2.0-14)\n"
)


@pytest.fixture(scope="module")
def seen(source):
    """The names of the GPUs that CUDA shows, of three, for a value of CUDA_VISIBLE_DEVICES."""
    gpu, visible = nvml.Gpu, source("uort_pack_cuda.visibility").visible
    gpus = [gpu("a", 61, "GPU-aa1"), gpu("b", 80, "GPU-aa2"), gpu("c", 89, "GPU-cc")]
    order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return lambda value: "".join(
        g.name for g in visible(gpus, order | {"CUDA_VISIBLE_DEVICES": value})
    )


@pytest.mark.parametrize(
    ("value", "names"),
    [
        ("2,0", "ca"),
        (" 1 , 2", "bc"),
        ("", ""),
        ("-1", ""),
        ("0,2,-1,1", "ac"),
        ("0,7,1", "a"),
        ("1,1", ""),
        ("1gpu2,2ampere", "bc"),
        ("NoDevFiles", ""),
        ("GPU-c,GPU-aa1", "ca"),
        ("GPU-aa", ""),
        ("MIG-1234", "b"),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(seen, value, names):
    assert seen(value) == names


@quick
@given(st.text() | st.from_regex(r"((\d|GPU-a*|MIG-),)*", fullmatch=True))
def test_no_value_shows_a_gpu_twice_or_raises(seen, value):
    assert len(set(seen(value))) == len(seen(value))


@pytest.mark.parametrize(
    ("capability", "runs"), [(70, False), (75, True), (87, True), (90, False), (121, True)]
)
def test_machine_code_runs_only_within_its_generation(source, capability, runs):
    code = source("uort_pack_cuda.build").Code
    assert code((75, 86, 120)).runs_on(capability) == runs
    assert code((), (80,)).runs_on(capability) == (capability >= 80)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def records(root, *numbers):
    write(root, {"dev/nvidiactl": "", "proc/driver/nvidia/version": VERSION})
    for slot, number in enumerate(numbers):
        write(root, {f"proc/driver/nvidia/gpus/{slot}/information": ""})
        write(root, {f"sys/bus/pci/devices/{slot}/device": f"{number:#06x}\n"})
    return str(root)


def test_linuxs_records_give_the_driver_and_each_gpus_generation(source, tmp_path):
    # GTX 1060, V100, T4, A100, RTX 3090, RTX 4090, H100, B200, RTX 5090
    numbers = (0x1C03, 0x1DB1, 0x1EB8, 0x20B0, 0x2204, 0x2684, 0x2330, 0x2901, 0x2B85)
    driver = source("uort_pack_cuda.kernel").read(records(tmp_path, *numbers))
    assert driver.version == "580.95.05"
    assert [gpu.capability for gpu in driver.gpus] == [61, 70, 75, 80, 86, 89, 90, 100, 120]


def test_the_records_do_not_answer_for_an_unknown_gpu_or_a_container_without_one(source, tmp_path):
    read = source("uort_pack_cuda.kernel").read
    assert read(records(tmp_path / "future", 0x2684, 0x7F00)) is None
    container = records(tmp_path / "container", 0x2684)
    (tmp_path / "container/dev/nvidiactl").unlink()
    assert read(container) is None


@pytest.mark.skipif("sys.platform == 'win32'", reason="it reads Linux's records")
def test_only_gpus_and_npus_are_listed_of_the_pci_devices(tmp_path):
    for slot, kind in enumerate(("0x030200", "0x020000", "0x120000", "garbled")):
        files = {"class": kind, "vendor": "0x10de", "device": f"0x{slot}"}
        write(tmp_path / str(slot), files)
    write(tmp_path, {"drivers/nvidia/bind": ""})
    (tmp_path / "0/driver").symlink_to(tmp_path / "drivers/nvidia")
    assert devices.devices(tmp_path) == [
        ("gpu", 0x10DE, 0, "", "nvidia"),
        ("npu", 0x10DE, 2, "", ""),
    ]


shape = st.tuples(st.integers(1, 9), st.integers(1, 999))


@quick
@given(st.lists(st.fixed_dictionaries({"a/0": shape, "b": shape, "rate": st.just(())}), min_size=1))
def test_a_profile_holds_every_sample_and_is_optimised_for_one_of_them(source, samples):
    options = source("uort_pack_tensorrt.profiles").covering(samples, "trt")
    low, best, high = (
        {
            name: tuple(map(int, sizes.split("x")))
            for name, sizes in (entry.rsplit(":", 1) for entry in text.split(","))
        }
        for text in (options[f"trt_profile_{bound}_shapes"] for bound in ("min", "opt", "max"))
    )
    assert best | {"rate": ()} in samples
    for name in ("a/0", "b"):
        axes = list(zip(*(sample[name] for sample in samples), strict=True))
        assert (low[name], high[name]) == (tuple(map(min, axes)), tuple(map(max, axes)))


@pytest.mark.parametrize(
    "samples", [[], [{}], [{"a,b": (1,)}], [{"a:0": (1,)}], [{"x": (1,)}, {"x": (1, 2)}]]
)
def test_there_is_no_profile_for_what_the_syntax_cannot_hold(source, samples):
    assert source("uort_pack_tensorrt.profiles").covering(samples, "trt") == {}


@pytest.fixture
def cached(source, tmp_path):
    pack = source("uort_pack_tensorrt.pack")

    def amend(index, options, filled=False):
        request = Request(provider=pack.uort_pack().providers[index])
        return pack.uort_compile_cache(request, Setup(options=options), tmp_path, filled)

    return amend


def test_tensorrt_keeps_engines_and_timings_in_the_models_folder(cached, tmp_path):
    options = cached(0, {"trt_fp16_enable": "True"}).options
    assert options["trt_engine_cache_path"] == options["trt_timing_cache_path"] == str(tmp_path)
    assert options["trt_fp16_enable"] == options["trt_engine_cache_enable"] == "True"


def test_a_cache_that_the_caller_chose_is_respected(cached):
    assert cached(0, {"trt_engine_cache_path": "mine"}) is None
    assert cached(0, {"trt_engine_cache_enable": "False"}) is None
    assert cached(0, {"trt_timing_cache_path": "mine"}).options["trt_timing_cache_path"] == "mine"
    assert cached(1, {"nv_runtime_cache_path": "mine"}) is None


def test_tensorrt_rtx_loads_the_context_model_that_it_saved(cached):
    filling, reusing = cached(1, {}), cached(1, {}, filled=True)
    assert filling.config["ep.context_file_path"] == str(reusing.model)
    kernels = {"nv_runtime_cache_path": str(reusing.model.with_name("scratch"))}
    assert filling.options == reusing.options == kernels


@pytest.mark.parametrize("allowed", [False, True])
def test_reduced_precision_is_proposed_only_under_a_tolerance(source, allowed):
    pack = source("uort_pack_tensorrt.pack")
    workload = Workload(shapes=({"x": (1,)},), dynamic=True, cpus=2, reduced_precision=allowed)
    proposed = pack.uort_candidates(pack.uort_pack().providers[0], workload)
    options = {name for candidate in proposed for name in candidate.options}
    assert ("trt_fp16_enable" in options) == ("trt_bf16_enable" in options) == allowed
    assert "trt_profile_opt_shapes" in options
