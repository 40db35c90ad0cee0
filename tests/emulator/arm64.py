"""Linux aarch64 on x86-64: Debian 12's Python under qemu. It does not show Arm's weak memory order.

It needs Debian's packages mmdebstrap, qemu-user and g++-aarch64-linux-gnu.
"""

import os
import sys
from pathlib import Path

from tests.emulator import building, drivers
from tests.emulator.building import SOURCES
from tests.shipping.support import unshare
from tests.support import wheels
from uort_build.donor import Target

_PROCESSOR = """\
processor\t: {number}
BogoMIPS\t: 50.00
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x3
CPU part\t: 0xd0c
CPU revision\t: 1

"""


class Venv(wheels.Venv):
    """A new aarch64 virtual environment. It installs aarch64 wheels, and the pure core."""

    target = Target("linux_aarch64", "3.11")

    def __init__(self, path):
        building.require("mmdebstrap", "qemu-aarch64", "aarch64-linux-gnu-g++", "gcc")
        self.root = building.once("arm64-root", _unpack_debian)
        self.path = Path(path)
        self.scripts = self.path / "bin"
        self.python = self.scripts / "python"
        self.site_packages = self.path / "lib/python3.11/site-packages"
        self.scripts.mkdir(parents=True)
        self.site_packages.mkdir(parents=True)
        settings = f"home = {self.root}/usr/bin\ninclude-system-site-packages = false\n"
        (self.path / "pyvenv.cfg").write_text(settings)
        wheels.call("gcc", f'-DROOT="{self.root}"', SOURCES / "qemu_python.c", "-o", self.python)

    def build_native_module(self):
        """Cross-compile the core's C++ module into the installed core, and return the venv."""
        self.install("pybind11")
        module = self.site_packages / "uort/_worker/_native.cpython-311-aarch64-linux-gnu.so"
        headers = [self.site_packages / "pybind11/include", self.root / "usr/include/python3.11"]
        options = ["-O2", "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden"]
        options += [*(f"-I{folder}" for folder in headers), f"-idirafter{self.root}/usr/include"]
        source = wheels.ROOT / "uort_core/cpp/module.cpp"
        wheels.call("aarch64-linux-gnu-g++", *options, source, "-o", module)
        return self

    def _destination(self):
        return [
            *("--python", sys.executable, "--target", self.site_packages, "--only-binary=:all:"),
            *("--python-platform=aarch64-manylinux_2_36", "--python-version=3.11"),
        ]


def variables(machine, folder):
    """The environment variables that give an aarch64 process this machine's NVML."""
    source, header = SOURCES / "nvml.c", f"-I{drivers.folder(machine)}"
    library = folder / "libnvidia-ml.so.1"
    wheels.call("aarch64-linux-gnu-gcc", "-shared", "-fPIC", header, source, "-o", library)
    return {"LD_LIBRARY_PATH": folder}


def _unpack_debian(root):
    debian = ("--format=$(REPO_URI)", "Origin: Debian", "Label: Debian")
    mirrors = wheels.call("apt-get", "indextargets", *debian).stdout.split()
    options = ["--variant=extract", "--arch=arm64", "--skip=check/qemu"]
    options += ['--aptopt=Acquire::Check-Valid-Until "false"']
    options += ["--include=python3.11,libpython3.11-dev,libstdc++6"]
    wheels.call(*unshare("--mount"), "mmdebstrap", *options, "bookworm", root, *mirrors[:1])
    # qemu looks here first. Given the host's x86 text, ONNX Runtime's cpuinfo library crashes.
    (root / "proc").mkdir(exist_ok=True)
    processors = (_PROCESSOR.format(number=number) for number in range(os.cpu_count()))
    (root / "proc/cpuinfo").write_text("".join(processors))
