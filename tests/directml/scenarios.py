"""Windows programs, one to a function: `python -m tests.directml.scenarios NAME [ARGUMENT...]`."""

import json
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
from onnxruntime.datasets import get_example

import uort
from tests.directml import direct3d

DML, CPU = "DmlExecutionProvider", "CPUExecutionProvider"
SIGMOID = get_example("sigmoid.onnx")
X = np.linspace(-3, 3, 60, dtype="f").reshape(3, 4, 5)
Y = 1 / (1 + np.exp(-X))


def on_directml(model=SIGMOID):
    return ort.InferenceSession(model, providers=[DML, CPU])


def is_right(session):
    return bool(np.allclose(session.run(None, {"x": X})[0], Y, atol=1e-5))


def gap(outputs, expected):
    return max(float(abs(a - b).max()) for a, b in zip(outputs, expected, strict=True))


def everyday_use(model, feed):
    """A model, then device values and bindings in one thread while two others run."""
    direct3d.Device()
    feed, first = dict(np.load(feed)), on_directml(model)
    expected = ort.InferenceSession(model, providers=[CPU]).run(None, feed)
    largest_gap = max(gap(first.run(None, feed), expected) for _ in range(3))

    def run():
        session = on_directml()
        return [is_right(session) for _ in range(60)]

    def copy():
        value = ort.OrtValue.ortvalue_from_numpy(Y, "dml", 0)
        value.update_inplace(X)
        return bool((value.numpy() == X).all())

    def bind(session):
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y", "dml")
        session.run_with_iobinding(binding)
        (there,), (here,) = binding.get_outputs(), binding.copy_outputs_to_cpu()
        return there.device_name() == "dml" and gap([there.numpy(), here], [Y, Y]) < 1e-5

    small = on_directml()
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(run) for _ in range(2)]
        copies = [copy() and bind(small)]
        while not all(each.done() for each in running):
            copies.append(copy() and bind(small))
    return {
        "gap": largest_gap,
        "runs": [all(each.result()) for each in running],
        "copies": all(copies),
        "providers": [session.get_providers()[0] for session in (first, small)],
    }


def device_loss():
    """Three threads share one session as the device goes, and a second session comes after."""
    device, shared, idle = direct3d.Device(), on_directml(), on_directml()
    before = [session.get_providers()[0] for session in (shared, idle) if is_right(session)]
    under_way = threading.Barrier(3, action=device.lose)

    def call(_):
        first = is_right(shared)
        under_way.wait()
        return first + sum(is_right(shared) for _ in range(49))

    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(3) as pool:
        warnings.simplefilter("always")
        right = sum(pool.map(call, range(3))) + is_right(idle) + is_right(idle)
        right += is_right(on_directml())
    return {"before": before, "right": right, "warnings": [str(each.message) for each in caught]}


def out_of_memory():
    """What a program gets for an output that no GPU could hold, and what UORT makes of that."""
    from tests.support import graphs
    from uort_pack_dml import pack

    model = graphs.parse("big (float[1] x, int64[2] n) => (float[A, B] y) { y = Expand(x, n) }")
    session = on_directml(model)

    def expand(*shape):
        return session.run(None, {"x": np.ones(1, "f"), "n": np.array(shape)})[0].sum()

    try:
        expand(2**15, 2**15 - 1)
    except Exception as error:
        after = [float(expand(2, 3)), session.get_providers()[0]]
        return {
            "raised": type(error).__name__,
            "reason": pack.uort_failure(error).reason,
            "after": after,
        }
    return {}


def beside_openvino(model, feed):
    feed = dict(np.load(feed))
    expected = ort.InferenceSession(model, providers=[CPU]).run(None, feed)
    names = (DML, "OpenVINOExecutionProvider")
    sessions = [ort.InferenceSession(model, providers=[name]) for name in names]
    with ThreadPoolExecutor() as pool:
        gaps = list(pool.map(lambda each: gap(each.run(None, feed), expected), sessions * 3))
    places = [uort.explain(session) for session in sessions]
    return {"gap": max(gaps), "places": [[each.provider, each.worker_pid] for each in places]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
