"""A Windows program that runs a real model, with its results checked against this machine's."""

import functools

import numpy as np
import onnxruntime

from tests import emulator
from tests.support import models

CPU, OPENVINO = "CPUExecutionProvider", "OpenVINOExecutionProvider"
CUDA, DML = "CUDAExecutionProvider", "DmlExecutionProvider"

AWKWARD = "Zoë Ж 模型 & (x86)"
"""Spaces, the shell's punctuation, and letters both inside and outside the code page."""

FEED = models.image(1, 3, 48, 160)

_PROGRAM = """
import sys, warnings, numpy as np, onnxruntime as ort, uort
model, feed = sys.argv[1], dict(np.load("feed.npz"))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", uort.FallbackWarning)
    session = {expression}
    np.save("output.npy", session.run(None, feed)[0])
result = uort.explain(session).to_dict()
result["attempts"] = {{attempt["provider"]: attempt for attempt in result["attempts"]}}
result.update(available=ort.get_available_providers(), warnings=[str(w.message) for w in caught])
"""


@functools.cache
def _expected():
    session = onnxruntime.InferenceSession(models.model("ocr-recogniser"), providers=[CPU])
    return session.run(None, FEED)[0]


class Application:
    """It has a working folder and a cache of its own, and Windows' legacy code page."""

    def __init__(self, venv, model, folder):
        self.venv, self.model, self.folder, self.cache = venv, model, folder, folder / "cache"
        folder.mkdir()
        np.savez(folder / "feed.npz", **FEED)

    def run(self, expression, machine=None, **variables):
        """Run the session that `expression` makes, check its output, and give its explanation."""
        variables |= {"UORT_CACHE_DIR": self.cache, "PYTHONUTF8": "0"}
        variables |= emulator.variables(machine, windows=True) if machine else {}
        program = _PROGRAM.format(expression=expression)
        report = self.venv.evaluate(program, self.model, env=variables, cwd=self.folder)
        np.testing.assert_allclose(np.load(self.folder / "output.npy"), _expected(), atol=1e-4)
        return report
