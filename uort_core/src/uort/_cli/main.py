"""The `uort` command's entry point."""

import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from uort._cli import output
from uort._errors import UortError, UsageError
from uort._version import __version__

COMMANDS = ("run", "doctor", "tune", "exec", "cache", "wheelhouse", "bundle", "verify")

# `uort exec` leaves everything from the program's name onwards to the program.
_SETTINGS: dict[str, dict[str, Any]] = {"exec": {"allow_interspersed_args": False}}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a mistake in its use, 1 for a failure."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    output.tolerate_any_encoding()
    asked = [name for name in COMMANDS if [name] == arguments[:1]]
    try:
        application(asked or COMMANDS)(arguments, prog_name="uort", windows_expand_args=False)
    except SystemExit as stop:
        return int(stop.code or 0)
    except (UortError, OSError) as error:
        output.console(stderr=True).print(output.text(f"uort: {error}", "red"), soft_wrap=True)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def application(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """The command-line application, with only these commands imported."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in commands:
        module = importlib.import_module(f"uort._cli.{name}")
        app.command(name, context_settings=_SETTINGS.get(name))(module.command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"uort {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Every ONNX Runtime execution provider in one environment."""
