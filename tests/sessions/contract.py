"""Programs that call a session in every way that upstream offers, and write down all that they see.

They import nothing of UORT's, so the same ones run on plain onnxruntime:

    UORT_DISABLE=1 python -m tests.sessions.contract

A program makes four calls with `pause` between the second and the third, where a test may change
the session's state. Its mistakes come before and after. Results are exact in any precision.
"""

import json
import queue
import warnings

import numpy as np
import onnx.parser
import onnxruntime as ort
from onnxruntime.capi import _pybind_state as native

CPU = "CPUExecutionProvider"
KINDS = ("dense", "strided", "sequence", "string")
LARGE = 2**40

_BODIES = {
    "dense": ("", "float[N, 4] y", "y = Mul(x, w)"),
    "sequence": (
        ", seq(float[M, 4]) s",
        "seq(float[M, 4]) y",
        "p = Mul(x, w) y = SequenceInsert(s, p)",
    ),
    "string": (
        ", string[N, 4] s",
        "string[M, 4] y",
        "p = Mul(x, w) r = Round(p) t = Cast<to = 8>(r) y = Concat<axis = 0>(s, t)",
    ),
}
_MAKERS = {
    "sequence": "(float[N, 4] x) => (seq(float[N, 4]) s) { s = SequenceConstruct(x, x) }",
    "string": "(float[N, 4] x) => (string[N, 4] s) { s = Cast<to = 8>(x) }",
}
_READER = "(seq(float[N, 4]) s) => (float[M, 4] x) { x = ConcatFromSequence<axis = 0>(s) }"


def parse(text):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g {text}'
    ).SerializeToString()


def model(kind, weight=2):
    """`y` depends on the weight. `n` may be large, and `i` may be out of range."""
    more, result, body = _BODIES.get(kind, _BODIES["dense"])
    return parse(
        f"(float[N, 4] x, int64[1] n, int64[1] i{more}) => ({result}, int64[1] m, float[1, 4] g)"
        f"<float[1] w = {{{weight}}}> {{ {body} m = Add(n, n) g = Gather(x, i) }}"
    )


def helper(text):
    return ort.InferenceSession(parse(text), providers=[CPU])


def seen(value):
    """Any result, as JSON."""
    if isinstance(value, ort.OrtValue) and value.is_tensor():
        return [value.device_name(), seen(value.numpy())]
    if isinstance(value, ort.OrtValue):
        return [value.data_type(), seen(helper(_READER).run(None, {"s": value}))]
    if isinstance(value, np.ndarray):
        return [value.dtype.name, value.tolist()]
    return [seen(item) for item in value] if isinstance(value, list | tuple) else value


class Program:
    """Calls one session with one kind of value. `device` is where it puts tensors of floats."""

    detail_of_missing_input = None

    def __init__(self, session, kind, *, device="cpu", n=3):
        self.session, self.kind, self.device, self.n = session, kind, device, n

    def arrays(self, step):
        wide = np.arange(24, dtype="f").reshape(3, 8) + step
        x = wide[:, ::2] if self.kind == "strided" else wide[:, :4].copy()
        return {"x": x, "n": np.int64([self.n + step]), "i": np.int64([step % 3])}

    def feed(self, arrays):
        if self.kind in _MAKERS:
            return arrays | {
                "s": helper(_MAKERS[self.kind]).run(None, {"x": self.arrays(9)["x"]})[0]
            }
        if self.device != "cpu" and "x" in arrays:
            return arrays | {"x": self.value(arrays["x"])}
        return arrays

    def value(self, array):
        return ort.OrtValue.ortvalue_from_numpy(array, self.device if array.dtype == "f" else "cpu")

    def values(self, arrays):
        made = {name: self.value(array) for name, array in arrays.items()}
        if self.kind in _MAKERS:
            x = ort.OrtValue.ortvalue_from_numpy(self.arrays(9)["x"])
            made["s"] = helper(_MAKERS[self.kind]).run_with_ort_values(None, {"x": x})[0]
        return made

    def call(self, arrays, names, options):
        raise NotImplementedError

    def attempt(self, arrays, names=("y", "m", "g"), options=None):
        try:
            return seen(self.call(arrays, list(names), options))
        except Exception as error:  # UORT's errors are of upstream's class too, and name it.
            others = (
                kind for kind in type(error).__mro__ if not kind.__module__.startswith("uort")
            )
            return ["raised", getattr(error, "upstream", next(others)).__name__]

    def mistakes(self):
        good, stop = self.arrays(0), ort.RunOptions()
        stop.terminate = True
        return [
            self.attempt(good | {"x": good["x"].astype("d")}),
            self.attempt(good | {"x": np.ones((3, 5), "f")}),
            self.attempt(good | {"i": np.int64([77])}),
            self.attempt({"x": good["x"], "n": good["n"]})[: self.detail_of_missing_input],
            self.attempt(good, names=["y", "nothing"]),
            self.attempt(good, options=stop),
        ]

    def trace(self, pause=lambda: None):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            lines = [self.mistakes(), self.attempt(self.arrays(0), names=["y"])]
            lines.append(self.attempt(self.arrays(1)))
            pause()
            lines += [self.attempt(self.arrays(2)), self.attempt(self.arrays(3), ["g", "y"])]
            lines.append(self.mistakes())
        return [*lines, [warning.category.__name__ for warning in caught]]


class Run(Program):
    def call(self, arrays, names, options):
        return self.session.run(names, self.feed(arrays), options), arrays["x"]


class RunAsync(Program):
    def call(self, arrays, names, options):
        answers, feed = queue.Queue(), self.feed(arrays)
        returned = self.session.run_async(names, feed, lambda *a: answers.put(a), "mine", options)
        if self.kind == "strided" and not arrays["x"].flags.c_contiguous:
            arrays["x"][:] = -1  # Upstream has copied it by now.
        outputs, user_data, error = answers.get(timeout=60)
        return returned, outputs, user_data, error.partition(":")[0][:40]


class RunWithValues(Program):
    def call(self, arrays, names, options):
        return self.session.run_with_ort_values(names, self.values(arrays), options)


class RunWithVector(Program):
    detail_of_missing_input = 1  # Upstream leaves it to the provider, and each has its own error.

    def fetches(self, names):
        return []

    def call(self, arrays, names, options):
        values, given = self.values(arrays), self.fetches(names)
        feeds, fetches = native.OrtValueVector(), native.OrtValueVector()
        for vector, items in ((feeds, values.values()), (fetches, given)):
            for value in items:
                vector.push_back(value._get_c_value())
        devices = [ort.OrtDevice.make("cpu", 0)._get_c_device()] * len(names)
        options = options or ort.RunOptions()
        self.session.run_with_ortvaluevector(options, list(values), feeds, names, fetches, devices)
        return [ort.OrtValue(item) for item in fetches], given


class RunIntoVector(RunWithVector):
    def fetches(self, names):
        shapes = {"y": np.zeros((3, 4), "f"), "m": np.int64([0])}
        return [self.value(shapes.get(name, np.zeros((1, 4), "f"))) for name in names]


class RunBound(Program):
    """Makes a new binding for each call, and lets the runtime allocate the outputs."""

    def bind(self, binding, arrays):
        self.held = self.values(arrays)
        for name, value in self.held.items():
            if name in arrays and self.kind == "strided":
                binding.bind_cpu_input(name, arrays[name])
            else:
                binding.bind_ortvalue_input(name, value)
        if self.kind == "strided" and not arrays["x"].flags.c_contiguous:
            arrays["x"][:] = -1  # Upstream has copied it by now.

    def call(self, arrays, names, options):
        binding = self.session.io_binding()
        self.bind(binding, arrays)
        for name in names:
            binding.bind_output(name, self.device if name == "y" else "cpu")
        return self.session.run_with_iobinding(binding, options), binding.get_outputs()


class RunOneBinding(RunBound):
    """Keeps one binding, and the outputs that its first call gave."""

    first = None

    def mistakes(self):
        return RunBound(self.session, self.kind, device=self.device, n=self.n).mistakes()

    def call(self, arrays, names, options):
        if self.first is None:
            self.binding = self.session.io_binding()
            for name in ("y", "m", "g"):
                self.binding.bind_output(name, self.device if name == "y" else "cpu")
        self.bind(self.binding, arrays)
        self.session.run_with_iobinding(self.binding, options)
        self.first = self.first or self.binding.get_outputs()
        return self.first, self.binding.copy_outputs_to_cpu()


class RunInPlace(RunOneBinding):
    """Binds addresses once, with the output over the input, and writes to them between calls."""

    def call(self, arrays, names, options):
        if self.first is None:
            self.binding = self.session.io_binding()
            self.first = self.values({name: array.copy() for name, array in arrays.items()})
            for name, value in self.first.items():
                place = value.device_name(), 0, arrays[name].dtype.type, value.shape()
                self.binding.bind_input(name, *place, value.data_ptr())
            x = self.first["x"]
            self.binding.bind_output("y", self.device, 0, np.float32, x.shape(), x.data_ptr())
        self.first["n"].update_inplace(arrays["n"])
        self.session.run_with_iobinding(self.binding, options)
        return self.first["x"]


PROGRAMS = {
    f"{program.__name__}-{kind}": (program, kind)
    for program, kinds in {
        Run: KINDS,
        RunAsync: KINDS,
        RunWithValues: KINDS,
        RunWithVector: KINDS,
        RunIntoVector: ["dense"],
        RunBound: KINDS,
        RunOneBinding: ["dense", "strided"],
        RunInPlace: ["dense"],
    }.items()
    for kind in kinds
}


def options():
    """Quiet, and with the second thread that `run_async` needs."""
    made = ort.SessionOptions()
    made.log_severity_level, made.intra_op_num_threads = 4, 2
    return made


if __name__ == "__main__":
    traces = {}
    for name, (program, kind) in PROGRAMS.items():
        for n in (3, LARGE):
            session = ort.InferenceSession(model(kind), options(), providers=[CPU])
            traces[f"{name} {n}"] = program(session, kind, n=n).trace()
    print(json.dumps({"patched": hasattr(ort, "uort"), **traces}))
