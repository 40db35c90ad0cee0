"""Build the C++ module with AddressSanitizer and UBSan, and run its tests.

    python tests/worker/asan.py [PYTEST OPTIONS]

It needs Linux, GCC, CMake and pybind11, and leaves the checkout and the installed core untouched.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11

ROOT = Path(__file__).resolve().parents[2]
CORE = ROOT / "uort_core"
TESTS = (
    "tests/worker/test_codec.py",
    "tests/worker/test_calls.py",
    "tests/worker/test_extents.py",
)

# The module has to be the checked one, and an overrun by it has to be caught.
CANARY = """
import ctypes, numpy
from uort._worker import _native
small = numpy.zeros(32, numpy.uint8)
_native.encode([None] * 40, memoryview((ctypes.c_char * 64).from_address(small.ctypes.data)))
"""


def build(scratch):
    """A folder with a copy of the core in it, and the checked module."""
    site, work = scratch / "site", scratch / "build"
    shutil.copytree(CORE / "src", site, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    options = {
        "UORT_SANITIZE": "ON",
        "CMAKE_CXX_COMPILER": "g++",
        "CMAKE_CXX_FLAGS": "-Og",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", CORE, "-B", work, *definitions], check=True)
    subprocess.run(["cmake", "--build", work], check=True)
    subprocess.run(["cmake", "--install", work, "--prefix", site], check=True)
    return site


def library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


def main(arguments):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        variables = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(build(scratch)), *sys.path[1:]]),
            "PYTHONMALLOC": "malloc",
            # Python is not C++, so without libstdc++ here the first exception would be fatal.
            "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
            # Python never frees everything, and some tests crash a worker on purpose.
            "ASAN_OPTIONS": f"detect_leaks=0:handle_segv=0:log_path={scratch / 'report'}",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }

        def python(*words):  # -S keeps an editable install from putting its own module first.
            return subprocess.call([sys.executable, "-S", *words], cwd=ROOT, env=variables)

        def take_reports():
            reports = [(file, file.read_text()) for file in scratch.glob("report.*")]
            return "".join(file.unlink() or text for file, text in reports)

        python("-c", CANARY)
        if "heap-buffer-overflow" not in take_reports():
            return "AddressSanitizer missed a deliberate overrun, so the tests would prove nothing"
        selection = ["-k", "not python", "-m", "not slow", "--capture=sys"]
        status = python("-m", "pytest", *TESTS, *selection, *arguments)
        return take_reports() or status  # A worker's report counts even if its test passed.


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
