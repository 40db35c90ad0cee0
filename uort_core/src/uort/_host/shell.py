"""Command lines for small jobs that each system's shell spells differently."""

from pathlib import Path

from uort._host import system


def rename(path: Path, name: str) -> str:
    """Give a file or a folder another name, where it is."""
    if system.WINDOWS:
        return system.command("ren", path, name)
    return system.command("mv", path, path.with_name(name))


def set_variable(name: str, value: str) -> str:
    """Set an environment variable: in this shell, or on Windows in every new one."""
    if system.WINDOWS:
        return system.command("setx", name, value)
    return f"export {name}={system.command(value)}"
