"""ONNX's node test cases through `create_session(prefer=["openvino"], verify=True, isolate=True)`.

    python -m benchmarks.conformance [--sample N] [--match TEXT] [--jobs N] [--provider NAME]

Every case that the CPU provider passes must give the right answer, by the case's own tolerance.
Each input is run twice, so that the answer after the check is judged as well as the checked one.
The status is 1 if any is wrong, or if too few stay on the provider.
"""

import argparse
import collections
import ctypes
import itertools
import os
import random
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case import node
from onnxruntime.capi import _pybind_state as binding

import uort

LEAST_ON_OPENVINO = 1000 / 1747
LEAST_IN_A_SAMPLE = 0.45
STAYED, FAILED = "stayed on the provider", "FAILED"


def plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value if value is None else np.asarray(value)


def assert_same(got: Any, want: Any, case: Any) -> None:
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, case)
    elif want is None:
        assert got is None
    else:
        assert got.shape == want.shape, f"the shape is {got.shape}, not {want.shape}"
        if want.dtype.kind in "OSU":
            np.testing.assert_array_equal(got.astype(str), want.astype(str))
        else:
            assert got.dtype == want.dtype, f"the type is {got.dtype}, not {want.dtype}"
            if is_exotic(want):
                got, want = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)


def is_exotic(array: Any) -> bool:
    """Whether its type is one that NumPy lacks, such as int4, so that it needs an OrtValue."""
    return isinstance(array, np.ndarray) and array.dtype.type.__module__ == "ml_dtypes"


def to_value(array: Any) -> Any:
    tensor = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_value(value: Any) -> Any:
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=content)
    return onnx.numpy_helper.to_array(tensor)


def assert_passes(session: Any, case: Any, times: int) -> None:
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed, want = dict(zip(names, plain(list(inputs)), strict=True)), plain(list(outputs))
        for _ in range(times):
            if any(map(is_exotic, [*feed.values(), *want])):
                values = {name: to_value(array) for name, array in feed.items()}
                got = [from_value(value) for value in session.run_with_ort_values(None, values)]
            else:
                got = session.run(None, feed)
            assert_same(got, want, case)


def passes_on_cpu(case: Any) -> bool:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        # A model that is too new for a pack's runtime would go to the stock one, in a worker.
        binding.InferenceSession(options, case.model.SerializeToString(), False, False)
        assert_passes(
            onnxruntime.InferenceSession(case.model.SerializeToString(), options), case, 1
        )
    except Exception:
        return False
    return True


def outcome(case: Any, env: uort.Environment, provider: str, isolate: bool) -> str:
    model = case.model.SerializeToString()
    try:
        session = env.create_session(
            model, prefer=[provider], verify=True, isolate=isolate, quiet=True
        )
        assert_passes(session, case, 2)
    except Exception as error:
        print(f"{case.name}: {' '.join(str(error).split())[:300]}", flush=True)
        return FAILED
    explanation = uort.explain(session)
    first = explanation.attempts[0]
    if explanation.provider == first.provider:
        if explanation.diverted_calls:
            return "kept it, but had calls sent to the CPU provider"
        return (
            "kept it, but could not be checked" if explanation.check == "not checkable" else STAYED
        )
    if first.outcome == "running":
        return "ran mostly on the CPU provider"
    if first.reason.startswith("it is not proved"):
        return "left it: not proved"
    known = ", at the " in first.reason
    return f"left it: {'a known weakness' if known else first.outcome}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sample", type=int, help="run this many cases, the same each time")
    parser.add_argument("--match", default="", help="run the cases whose names hold this")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--provider", default="openvino")
    parser.add_argument("--in-process", action="store_true", help="start no worker for each case")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in node.collect_testcases(None) if arguments.match in case.name]
    random.Random(0).shuffle(cases)
    cases = list(itertools.islice(filter(passes_on_cpu, cases), arguments.sample))
    for case in cases if arguments.provider != "openvino" else ():
        # A GPU computes these in float16 throughout. The expected values were not.
        if any(
            out.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
            for out in case.model.graph.output
        ):
            case.atol = max(case.atol, float(np.finfo(np.float16).eps))
    how = arguments.provider, not arguments.in_process
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        env = uort.Environment(cache_dir=folder, time_limit=120)
        counts = collections.Counter(pool.map(lambda case: outcome(case, env, *how), cases))

    print(f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}")
    print(f"{len(cases):5} cases that the CPU provider passes")
    for what, count in counts.most_common():
        print(f"{count:5} {what}")
    least = LEAST_IN_A_SAMPLE if arguments.sample else 0 if arguments.match else LEAST_ON_OPENVINO
    return int(counts[FAILED] > 0 or counts[STAYED] < least * len(cases))


if __name__ == "__main__":
    sys.exit(main())
