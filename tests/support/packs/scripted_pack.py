"""Three GPU providers that do as a script says: the test double at the backend boundary.

They compute with the CPU provider. The script is the JSON file that SCRIPT names, so that it
reaches workers and can change between calls. For each provider's short name it may hold:

    compile   seconds to take, or a fault: "error", "memory", "crash"
    run       a fault: "error", "memory", "lost", "crash", "wrong"; or "meet" three other calls;
              or seconds to take
    model     the path of another model, which it runs in place of the right one
    only      the number of rows in the only inputs that the fault strikes
    noise     a relative error to add to every float
    seconds   what a timing of it shows, where the CPU provider's shows 1; also for `openvino`
    leaves    whether it leaves a node to the CPU provider

With `"on_cpu": true` there is one provider in their place, `delta`, which shares the processor.
`seconds` may also stand under a precision, an operator, or `threads=N`. `first` holds, by short
name, what a process's first three timings show. With `"busy": true`, timings show a machine that
is. The option `on_cpu` makes one compute on the processor.
Each compile and run adds a line to SCRIPT.log.
"""

import dataclasses
import itertools
import json
import os
import signal
import threading
import time
import types
import weakref
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

from uort._backends import local, native, tensors
from uort._backends.served import Served
from uort._backends.stopwatch import Burst
from uort._host import resources
from uort._model import samples
from uort._tuning.served import ServedTrial
from uort._upstream import sessions, values
from uort._verify import timing
from uort.packs import Candidate, Failure, Pack, Provider, Setup, hookimpl

CPU = "CPUExecutionProvider"
ERRORS = {"error": "it broke", "memory": "no room on the GPU", "lost": "the GPU is gone"}
GROUP = {"device_group": "scripted", "process_options": ("stream",)}
PROVIDERS = (
    Provider(name="AlphaExecutionProvider", short_name="alpha", rank=10, slow_build=True, **GROUP),
    Provider(name="BetaExecutionProvider", short_name="beta", rank=20, serial=True, **GROUP),
    Provider(
        name="GammaExecutionProvider",
        short_name="gamma",
        rank=30,
        static_rank=15,
        narrows=("int64",),
        **GROUP,
    ),
)
ON_CPU = Provider(
    name="DeltaExecutionProvider", short_name="delta", on_cpu=True, narrows=("int64",)
)

alive, timings, meeting = weakref.WeakSet(), itertools.count(), threading.Barrier(4)


def script(name=None):
    whole = json.loads(Path(os.environ["SCRIPT"]).read_text())
    return whole if name is None else whole.get(name, {})


def log(*words):
    with open(os.environ["SCRIPT"] + ".log", "a") as file:
        print(os.getpid(), *words, file=file)


def copies():
    """How many scripted sessions this process holds, and how many other processes hold one."""
    path = Path(os.environ["SCRIPT"] + ".log")
    lines = path.read_text().splitlines() if path.exists() else []
    others = {int(line.split()[0]) for line in lines if " compile " in line} - {os.getpid()}
    return len(alive) + sum(map(psutil.pid_exists, others))


def strike(fault):
    if isinstance(fault, int | float):
        time.sleep(fault)
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    if fault == "meet":
        meeting.wait(20)
    if fault in ERRORS:
        raise RuntimeError(ERRORS[fault])


@hookimpl
def uort_pack():
    return Pack(name="scripted", providers=(ON_CPU,) if script().get("on_cpu") else PROVIDERS)


@hookimpl
def uort_configure(request):
    options = {key: str(value) for key, value in request.options.items()}
    on_cpu = request.provider.on_cpu or options.get("on_cpu") == "True"
    return Setup(options=options, precision=options.get("precision", "float32"), on_cpu=on_cpu)


@hookimpl
def uort_compile_cache(request, setup, folder, filled):
    return dataclasses.replace(setup, config={"scripted.engine": str(folder / "engine")})


@hookimpl
def uort_failure(error):
    kind = {ERRORS["memory"]: "out of memory", ERRORS["lost"]: "device lost"}.get(str(error))
    return kind and Failure(str(error), kind)


@hookimpl
def uort_candidates(workload):
    if workload.reduced_precision:
        yield Candidate(label="float16", options={"precision": "float16"})


def is_numbers(output):
    return isinstance(output, onnxruntime.OrtValue) and tensors.fits_array(output)


def create(model, options, provider, setups, shapes, keywords, real=native.create):
    if provider not in (*PROVIDERS, ON_CPU):
        return real(model, options, provider, setups, shapes, keywords)
    setup, is_probe = setups[provider.name], model.source == samples.convolution()
    name, engine = provider.short_name, setup.config.get("scripted.engine")
    if not is_probe and not (engine and os.path.exists(engine)):
        log("compile", name, copies())
        strike(script(name).get("compile"))
        if engine:
            Path(engine).write_text("compiled")

    def part():
        return {} if is_probe else script(name) | script(setup.precision)

    class Scripted(sessions.stock_class()):
        def get_providers(self):
            return [provider.name, CPU]

        def get_provider_graph_assignment_info(self):
            nodes = [types.SimpleNamespace(op_type="Scripted")]
            places = [provider.name, *[CPU] * part().get("leaves", False)]
            return [types.SimpleNamespace(ep_name=ep, get_nodes=lambda: nodes) for ep in places]

        def run(self, output_names, feed, run_options=None):
            return perform(super().run(output_names, feed, run_options))

        def run_async(self, output_names, feed, callback, user_data, run_options=None):
            def finish(outputs, user_data, error):
                try:
                    outputs = outputs if error else perform(outputs)
                except RuntimeError as fault:
                    outputs, error = [], str(fault)
                callback(outputs, user_data, error)

            super().run_async(output_names, feed, finish, user_data, run_options)

        def run_with_ort_values(self, *arguments):
            return perform(super().run_with_ort_values(*arguments))

        def run_with_ortvaluevector(self, run_options, names, feeds, wanted, fetches, devices):
            super().run_with_ortvaluevector(run_options, names, feeds, wanted, fetches, devices)
            perform(values.items_of(fetches))

        def run_with_iobinding(self, binding, run_options=None):
            if part().get("run") in ERRORS:  # Before it has written over an input.
                strike(part()["run"])
            super().run_with_iobinding(binding, run_options)
            perform(binding.get_outputs())

    def perform(outputs):
        """Do to a call what the script says. Outputs are spoilt in place."""
        told = part()
        arrays = [out.numpy() if is_numbers(out) else out for out in outputs]
        arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        rows = len(np.atleast_1d(arrays[0])) if arrays else 0
        fault = told.get("run") if told.get("only", rows) == rows else None
        if not is_probe:
            log("run", name, rows)
        strike(fault)
        for array in arrays:
            if array.dtype.kind == "f":
                array *= np.float32(1 + told.get("noise", 0))
            if fault == "wrong" and array.dtype.kind in "fiu":
                array += 1
        return outputs

    session = Scripted(part().get("model", model.source), options.build(), [CPU])
    alive.add(session)
    return session


def timed(backend, call, seconds, real=local.Local.time):
    if "SCRIPT" not in os.environ:
        return real(backend, call, seconds)
    name = backend.description.providers[0].removesuffix("ExecutionProvider").lower()
    told = script(name) | script(backend.description.precision)
    for operators in backend.description.operators.values():
        for operator in operators:
            told |= script(operator)
    told |= script(f"threads={backend.stock.get_session_options().intra_op_num_threads}")
    taken = script().get("first", {}).get(name) if next(timings) < 3 else None
    taken = taken or told.get("seconds", 1 if name == "cpu" else 0.5)
    log("time", name)
    return Burst(taken, taken, 0.3 if script().get("busy") else 1)


def timed_aside(backend, calls, real=timing._processor_seconds):
    return backend.time(calls[0], 0).least if "SCRIPT" in os.environ else real(backend, calls)


def timed_in_trial(trial, call, seconds, real=ServedTrial.time):
    return (Served.time if "SCRIPT" in os.environ else real)(trial, call, seconds)


def is_busy(real=resources.is_busy):
    return script().get("busy", False) if "SCRIPT" in os.environ else real()


native.create, local.Local.time, resources.is_busy = create, timed, is_busy
timing._processor_seconds, ServedTrial.time = timed_aside, timed_in_trial
