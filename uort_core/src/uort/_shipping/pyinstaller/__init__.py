"""UORT's PyInstaller hooks, which PyInstaller finds through the `pyinstaller40` entry points."""

import os


def hook_folders() -> list[str]:
    """Return the folders that hold the hooks."""
    return [os.path.dirname(__file__)]
