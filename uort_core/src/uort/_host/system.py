"""Says which system this is, and writes text that is safe for its shell and its terminal."""

import os
import sys

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux"
MACOS = sys.platform == "darwin"


def machine() -> str:
    """Name this interpreter's architecture: `x86_64`, `aarch64`, or the system's own word."""
    if sys.platform == "win32":
        name = "arm64" if "(ARM64)" in sys.version else "amd64" if "AMD64" in sys.version else "x86"
    else:
        name = os.uname().machine
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def flag(variable: str) -> bool:
    """Say whether an environment variable is switched on."""
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


def command(*argv: str | os.PathLike[str]) -> str:
    """Return a command line that the user can paste into this system's shell."""
    words = [os.fspath(word) for word in argv]
    if WINDOWS:
        special = frozenset(" \t&|<>^()[];,")
        return " ".join(f'"{word}"' if special & set(word) else word for word in words)
    import shlex

    return shlex.join(words)


def printable(text: object) -> str:
    """Return the text with control characters escaped, so that it cannot drive a terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode()
        for char in str(text)
    )
