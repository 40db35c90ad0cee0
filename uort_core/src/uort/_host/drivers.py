"""The version of the driver that is bound to a device, and the system that it runs in."""

import contextlib
import os
import platform
import sys
from pathlib import Path

from uort._host import system
from uort._host.devices import Device

_CLASSES = {
    "gpu": "{4d36e968-e325-11ce-bfc1-08002be10318}",
    "npu": "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}",
}


def version(device: Device) -> str:
    """The driver's version as the system writes it. Drivers that come with Linux have none."""
    if sys.platform == "win32":
        import winreg

        drivers = rf"SYSTEM\CurrentControlSet\Control\Class\{_CLASSES[device.kind]}"
        for number in range(64):
            with (
                contextlib.suppress(OSError),
                winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"{drivers}\{number:04}") as key,
            ):
                if winreg.QueryValueEx(key, "DriverDesc")[0] == device.name:
                    return str(winreg.QueryValueEx(key, "DriverVersion")[0])
    elif device.driver:
        with contextlib.suppress(OSError):
            return Path("/sys/module", device.driver, "version").read_text().strip()
    return ""


def operating_system() -> str:
    """The system's name and release, for people."""
    if sys.platform == "win32":
        return "Windows {}.{}.{}".format(*sys.getwindowsversion()[:3])
    if system.MACOS:
        return f"macOS {platform.mac_ver()[0]}"
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return f"{platform.system()} {platform.release()}"


def in_container() -> bool:
    """Whether this process runs in a container, by the marks that the common engines leave."""
    marks = map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d"))
    return system.LINUX and (any(marks) or "KUBERNETES_SERVICE_HOST" in os.environ)
