"""Identifies the operating system, and whether this is a container."""

import os
import sys

from uort._host import system


def operating_system() -> str:
    """Return the system's name and release, for people."""
    import platform  # Slow to import, and this module is on the way of `import onnxruntime`.

    if sys.platform == "win32":
        return "Windows {}.{}.{}".format(*sys.getwindowsversion()[:3])
    if system.MACOS:
        return f"macOS {platform.mac_ver()[0]}"
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return f"{platform.system()} {platform.release()}"


def in_container() -> bool:
    """Say whether this process runs in a container, by the marks that the common engines leave."""
    marks = map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d"))
    return system.LINUX and (any(marks) or "KUBERNETES_SERVICE_HOST" in os.environ)
