"""The ways to run a model that the benchmarks compare. Each lives in a process of its own.

The peers run with UORT's hook off, and like UORT compute in float32 unless told otherwise.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from uort._backends import stopwatch
from uort._host import resources

Feed = dict[str, Any]
Run = Callable[[Feed], Any]

OPENVINO = "OpenVINOExecutionProvider"
FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}


class Contender:
    """Served by a worker. `create` names one of the functions below."""

    def create(self, how: str, model: str, feed: Feed, arguments: dict[str, Any]) -> float:
        """Seconds to create the session. Importing its runtime is not counted."""
        self._feed = {name: value.copy() for name, value in feed.items()}
        __import__("openvino" if how == "openvino_package" else "onnxruntime")
        start = time.perf_counter()
        self._run, self._session = globals()[how](model, self._feed, **arguments)
        return time.perf_counter() - start

    def outputs(self, feed: Feed | None = None) -> list[Any]:
        return list(
            self._run({name: value.copy() for name, value in feed.items()} if feed else self._feed)
        )

    def outputs_together(self, feeds: list[Feed]) -> list[list[Any]]:
        """The outputs for each feed, from a thread of its own that calls along with the others."""
        with ThreadPoolExecutor(len(feeds)) as pool:
            return list(pool.map(lambda feed: [self.outputs(feed) for _ in range(2)][-1], feeds))

    def time(self, seconds: float) -> float:
        """The median time of a call in a burst, after one call that wakes the threads."""
        self._run(self._feed)
        return stopwatch.burst(lambda: self._run(self._feed), seconds).median

    def time_together(self, callers: int, seconds: float) -> tuple[float, list[float]]:
        """Call from several threads for about that long. Gives the time taken, and every call's."""
        starts: list[float] = []
        gate = threading.Barrier(callers, lambda: starts.append(time.perf_counter()))

        def call(_: int) -> tuple[float, list[float]]:
            latencies: list[float] = []
            gate.wait()
            while (start := time.perf_counter()) < starts[0] + seconds:
                self._run(self._feed)
                latencies.append(time.perf_counter() - start)
            return start, latencies

        with ThreadPoolExecutor(callers) as pool:
            ends, found = zip(*pool.map(call, range(callers)), strict=True)
        stopwatch.wait_for_quiet()
        return max(ends) - starts[0], [latency for latencies in found for latency in latencies]

    def memory(self) -> int:
        return resources.peak_memory()

    def place(self) -> str:
        import uort

        return uort.explain(self._session).place

    def precision(self) -> str:
        import uort

        return str(uort.explain(self._session).precision)


def default(model: str, feed: Feed) -> tuple[Run, Any]:
    return by_hand(model, feed, provider="CPUExecutionProvider")


def by_hand(
    model: str,
    feed: Feed,
    provider: str,
    fixed: bool = False,
    options: dict[str, Any] | None = None,
    session: dict[str, Any] | None = None,
    config: dict[str, str] | None = None,
) -> tuple[Run, Any]:
    """Plain ONNX Runtime calls, as a user who knew the best settings would write them."""
    import onnxruntime as ort

    settings, providers = ort.SessionOptions(), [(provider, options or {})]
    for name, value in (session or {}).items():
        named = isinstance(value, str)
        setattr(settings, name, getattr(type(getattr(settings, name)), value) if named else value)
    for key, value in (config or {}).items():
        settings.add_session_config_entry(key, value)
    if provider == OPENVINO:
        add_plugin(settings, feed if fixed else {}, options or {})
        providers = []
    made = ort.InferenceSession(model, settings, providers or None)
    return lambda feed: made.run(None, feed), made


def add_plugin(settings: Any, fixed: Feed, options: dict[str, Any]) -> None:
    import onnxruntime as ort

    from uort_pack_openvino import processor

    library = next(Path(processor.__file__).with_name("lib").glob("*openvino_plugin*"))
    if os.name == "nt":
        os.add_dll_directory(str(library.parent))
    if not any(device.ep_name == OPENVINO for device in ort.get_ep_devices()):
        with processor.accepted_by_plugin():
            ort.register_execution_provider_library(OPENVINO, str(library))
    properties = FLOAT32 | options.get("load_config", {}).get("CPU", {})
    if settings.intra_op_num_threads:
        properties["INFERENCE_NUM_THREADS"] = str(settings.intra_op_num_threads)
    given = {"load_config": json.dumps({"CPU": properties})}
    if shapes := [f"{name}{list(value.shape)}" for name, value in fixed.items() if value.ndim]:
        given["reshape_input"] = ",".join(shapes).replace(" ", "")
    devices = [d for d in ort.get_ep_devices() if d.ep_metadata.get("ov_device") == "CPU"]
    settings.add_provider_for_devices([d for d in devices if d.ep_name == OPENVINO], given)


def openvino_package(model: str, feed: Feed, fixed: bool) -> tuple[Run, Any]:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    if fixed:
        graph.reshape({name: list(value.shape) for name, value in feed.items()})
    request = core.compile_model(graph, "CPU", FLOAT32).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple(), request


def with_uort(model: str, feed: Feed, **arguments: Any) -> tuple[Run, Any]:
    import uort

    made = uort.create_session(model, quiet=True, **arguments)
    return lambda feed: made.run(None, feed), made
