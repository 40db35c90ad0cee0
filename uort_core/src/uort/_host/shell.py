"""Writes command lines for small fixes that each system's shell spells differently."""

from pathlib import Path

from uort._host import system


def rename(path: Path, name: str) -> str:
    """Return the command that gives a file or a folder another name."""
    if system.WINDOWS:
        return system.command("ren", path, name)
    return system.command("mv", path, path.with_name(name))


def set_variable(name: str, value: str) -> str:
    """Return the command that sets a variable: in this shell, or on Windows in new ones."""
    if system.WINDOWS:
        return system.command("setx", name, value)
    return f"export {name}={system.command(value)}"
