"""The programs of the contract test for calls, with their tensors on the GPU."""

import os
import time

import numpy as np
from on_emulator import CPU, CUDA, on_gpu, ort, uort

from tests.sessions import contract


class RunGraph(contract.Program):
    """Captures a CUDA graph on buffers that it binds once, and refills them before each call."""

    binding = None

    def mistakes(self):
        return []  # Upstream cannot go on from an error in the middle of a capture.

    def call(self, arrays, names, options):
        if self.binding is None:
            self.binding = self.session.io_binding()
            self.inputs = {name: on_gpu(array) for name, array in arrays.items()}
            like = {"y": arrays["x"], "m": arrays["n"], "g": arrays["x"][:1]}
            self.outputs = {name: on_gpu(np.zeros_like(array)) for name, array in like.items()}
            for name, value in self.inputs.items():
                self.binding.bind_ortvalue_input(name, value)
            for name, value in self.outputs.items():
                self.binding.bind_ortvalue_output(name, value)
        for name, array in arrays.items():
            self.inputs[name].update_inplace(array)
        self.session.run_with_iobinding(self.binding, options)
        return list(self.outputs.values())


PROGRAMS = {**contract.PROGRAMS, "RunGraph-dense": (RunGraph, "dense")}
# Upstream itself crashes when it is to put a sequence or strings on the GPU.
del PROGRAMS["RunBound-sequence"], PROGRAMS["RunBound-string"]

SETTINGS = {
    "checked": {"verify": "always"},
    "wrong": {"verify": "always"},
    "wrong halfway": {"verify": "always"},
    "promoted": {"background": True},
}
"""What each state gives `create_session`. In the state `listed`, the program has its own list."""


def open_session(state, name):
    program, kind = PROGRAMS[name]
    options = {"enable_cuda_graph": 1} if program is RunGraph else {}
    session_options = contract.options()
    # This gives the session a record of its own, or one verdict would decide for all that follow.
    session_options.add_session_config_entry("test.program", name)
    arguments = contract.model(kind), session_options
    if state == "listed":
        return ort.InferenceSession(*arguments, providers=[(CUDA, options), CPU])
    settings = {"prefer": "cuda", "provider_options": {CUDA: options}, **SETTINGS[state]}
    return uort.create_session(*arguments, quiet=True, **settings)


def break_multiplication():
    os.environ["FAKECUDA_BROKEN_KERNEL"] = "OP_Mul"


def trace(state, name):
    """What one program sees of a session in that state, and the provider that it ends on."""
    program, kind = PROGRAMS[name]
    os.environ.pop("FAKECUDA_BROKEN_KERNEL", None)
    session = open_session(state, name)
    if state == "wrong":
        break_multiplication()

    def pause():
        if state == "wrong halfway":
            break_multiplication()
        while state == "promoted" and uort.explain(session).pending:
            time.sleep(0.01)

    return program(session, kind, device="cuda").trace(pause), session.get_providers()[0]
