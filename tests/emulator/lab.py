"""Running one program on plain `onnxruntime-gpu` and on UORT, over the emulated GPU.

    def test_something(lab):
        program = "result = ort.InferenceSession(sys.argv[1], providers=[CUDA]).get_providers()"
        assert lab.same(program, lab.save(graphs.dense()))[0] == "CUDAExecutionProvider"

A program begins with `os`, `sys`, `warnings` and every name in programs/on_emulator.py. It sets
`result` to something that JSON can hold.
"""

import functools
from pathlib import Path
from typing import NamedTuple

from tests.emulator import drivers, libraries, machines
from tests.support import graphs, wheels

_PROGRAMS = Path(__file__).with_name("programs")


class Environments:
    """The two environments for one release of CUDA. Each is made when a test first needs it."""

    def __init__(self, folder, cuda):
        self.cuda, self._folder = cuda, folder

    @functools.cached_property
    def plain(self):
        """The official `onnxruntime-gpu` that the pack carries, and nothing of UORT."""
        return self._make("plain", libraries.donor(self.cuda))

    @functools.cached_property
    def uort(self):
        """The core and the CUDA pack, from this checkout."""
        return self._make("uort", libraries.PACKS[self.cuda])

    def _make(self, name, requirement):
        venv = libraries.install(wheels.Venv(self._folder / name), self.cuda)

        (venv.site_packages / "programs.pth").write_text(f"{_PROGRAMS}\n")
        return venv.install(requirement, "onnx")


class Event(NamedTuple):
    """One line of the emulator's log."""

    pid: int
    text: str
    number: int


class Lab:
    """One test's machine. All the processes that it starts share the GPUs and UORT's cache."""

    def __init__(self, environments, folder):
        self.environments, self.folder = environments, folder
        self.machine = machines.ADA

    def variables(self, **more):
        """The environment variables of its processes."""
        shared = {"FAKECUDA_LEDGER": self.folder / "ledger", "FAKECUDA_LOG": self.folder / "log"}
        given = {name: str(value) for name, value in more.items()}
        return drivers.variables(self.machine) | shared | {"PYTHONDONTWRITEBYTECODE": ""} | given

    def save(self, model, name="model.onnx"):
        """Write a model's bytes to a file, and return its path."""
        return graphs.save(self.folder, model, name)

    def uort(self, program, *arguments, **variables):
        """The program's `result` on UORT. Keywords are environment variables."""
        return self._evaluate(self.environments.uort, program, arguments, variables)

    def plain(self, program, *arguments, **variables):
        """The program's `result` on plain `onnxruntime-gpu`."""
        return self._evaluate(self.environments.plain, program, arguments, variables)

    def same(self, program, *arguments, **variables):
        """Assert that the program has the same `result` on both, and return it."""
        expected = self.plain(program, *arguments, **variables)
        found = self.uort(program, *arguments, **variables)
        assert found == expected, f"UORT gave {found}, and plain onnxruntime-gpu gave {expected}"
        return found

    def command(self, *arguments, check=True, **variables):
        """Run the `uort` command."""
        options = {"env": self.variables(**variables), "cwd": self.folder, "check": check}
        return self.environments.uort.run("-m", "uort", *arguments, **options)

    def events(self, kind):
        """The log's lines of one kind, such as `context` or `skipped`, from every process."""
        log = self.folder / "log"
        lines = map(str.split, log.read_text().splitlines() if log.exists() else ())
        return [Event(int(pid), text, int(n)) for pid, event, text, n in lines if event == kind]

    def _evaluate(self, venv, program, arguments, variables):
        code = f"import os, sys, warnings\nfrom on_emulator import *\n{program}"
        return venv.evaluate(code, *arguments, env=self.variables(**variables), cwd=self.folder)
