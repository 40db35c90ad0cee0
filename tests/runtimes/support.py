"""Programs and helpers that the tests of runtimes share."""

import contextlib
import json
import os
import sys

from tests.support import wheels

STATE = """
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import onnxruntime
import uort
from uort._packs import runtimes
result = {
    **runtimes.loaded()._asdict(),
    "file": onnxruntime.__file__,
    "warnings": [str(warning.message) for warning in caught],
}
"""

PROVIDERS = f"""{STATE}
for p in uort.Environment().providers():
    result[p.short_name] = dict(
        available=p.available, reason=p.reason, fix=p.fix, devices=list(p.devices)
    )
result["listed"] = onnxruntime.get_available_providers()
"""

SIGMOID = """
import numpy, onnxruntime, uort
from onnxruntime.datasets import get_example
model, feed = get_example("sigmoid.onnx"), {"x": numpy.zeros((3, 4, 5), "f")}
"""

MAPPED = """
def mapped(*words):
    with open("/proc/self/maps") as lines:
        files = {line.split(None, 5)[-1].strip() for line in lines}
    return sorted(file for file in files if any(word in file.rpartition("/")[2] for word in words))
"""

# Calls the pack's hook as the core would, and gives the set-up or the refusal.
CONFIGURE = """
import dataclasses, importlib, json, sys
from uort import UortError
from uort.packs import Request
pack = importlib.import_module(sys.argv[1] + ".pack")
provider = pack.uort_pack().providers[0]
result = []
for options in json.loads(sys.argv[2]):
    try:
        setup = pack.uort_configure(Request(provider=provider, options=options))
        result.append(dataclasses.asdict(setup))
    except UortError as error:
        result.append({"error": type(error).__name__, "reason": error.reason, "fix": error.fix})
"""


def configure(venv, package, *options, env):
    """The set-up that a pack's first provider gives for each set of options."""
    return venv.evaluate(CONFIGURE, package, json.dumps(options), env=env)


def evaluate(code, *arguments, env=None, **options):
    """`Venv.evaluate`, in a new process of the Python that runs the tests."""
    program = f"{code}\nimport json; print(); print(json.dumps(result))"
    variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = wheels.call(sys.executable, "-c", program, *arguments, env=variables, **options)
    return json.loads(done.stdout.splitlines()[-1])


def hollow_libraries(folder, *names):
    """Make libraries that load, under these names, and hold nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        wheels.call("gcc", "-shared", "-xc", os.devnull, f"-Wl,-soname,{name}", "-o", folder / name)
    return folder


@contextlib.contextmanager
def damaged(file, keep=None):
    """Take an installed file away for a while, or leave only its first `keep` bytes."""
    whole = file.rename(file.with_name("put-aside"))
    try:
        if keep is not None:
            with whole.open("rb") as original:
                file.write_bytes(original.read(keep))
        yield
    finally:
        whole.replace(file)
