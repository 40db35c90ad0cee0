"""Finds which providers work in this environment, by running a model as a program would.

The program uses nothing of UORT's, so it judges any build, and an environment that UORT has left.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from uort._install import tools

_TIME_LIMIT = 600
_MARK = "uort trial: "

_LIST = f"""
import onnxruntime
print("\\n{_MARK}", *onnxruntime.get_available_providers())
"""
_RUN = f"""
import os, sys, numpy, onnxruntime
folder, provider = sys.argv[1:]
if provider != "CPUExecutionProvider" and hasattr(onnxruntime, "preload_dlls"):
    onnxruntime.preload_dlls()  # As a program does that takes its libraries from wheels.
with open(os.path.join(folder, "model.onnx"), "rb") as model:
    session = onnxruntime.InferenceSession(model.read(), providers=[provider])
case = numpy.load(os.path.join(folder, "case.npz"))
(y,) = session.run(None, dict(x=case["x"]))
if numpy.allclose(y, case["y"], rtol=0.02, atol=0.5):
    print("\\n{_MARK}", *session.get_providers(), flush=True)
"""


class ProviderTrial:
    """Tries providers on a small convolution with a known answer, kept in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with contextlib.suppress(ImportError):  # Without numpy, no provider works.
            import numpy as np

            from uort._model import samples

            feed, answer = samples.convolution_case()
            np.savez(folder / "case.npz", x=feed["x"], y=answer)
            (folder / "model.onnx").write_bytes(samples.convolution())

    def listed(self) -> list[str]:
        """List the providers that a program is offered, less Azure's, which runs no model."""
        return [name for name in self._run(_LIST) if name != "AzureExecutionProvider"]

    def working(self, providers: Iterable[str]) -> list[str]:
        """List those of the providers that answer rightly, each tried in a new process."""
        return [name for name in providers if name in self._run(_RUN, str(self._folder), name)]

    def _run(self, program: str, *arguments: str) -> list[str]:
        variables = {"UORT_CACHE_DIR": os.fspath(self._folder / f"cache-{os.urandom(4).hex()}")}
        # A prepared folder or a choice of providers is for the user's models, not for this one.
        variables |= dict.fromkeys(["UORT_REQUIRE_PREPARED", "UORT_PROVIDERS", "UORT_STRICT"], "")
        command = [sys.executable, "-P", "-c", program, *arguments]
        try:
            printed = tools.run(command, variables, timeout=_TIME_LIMIT).stdout
        except subprocess.TimeoutExpired:
            return []
        return printed.partition(_MARK)[2].partition("\n")[0].split()
