"""The `uort` command's entry point.

Each command is a module of its name, imported only when it is asked for. Its `configure(parser)`
declares the arguments, and its `command(...)` takes them by name and may return an exit status.
"""

import importlib
import inspect
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from uort._cli import output
from uort._cli.parser import Parser
from uort._errors import UortError, UsageError
from uort._packs import stock
from uort._version import __version__

COMMANDS = (
    "install",
    "uninstall",
    "run",
    "doctor",
    "compare",
    "tune",
    "prepare",
    "exec",
    "cache",
    "wheelhouse",
    "bundle",
    "verify",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a mistake in its use, 1 for a failure."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    stock.put_own_on_path()
    output.tolerate_any_encoding()
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `uort doctor --json | head`. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError as error:
        return _fail(f"there is not enough memory. {error}".strip(), 1)
    except (UortError, OSError) as error:
        return _fail(error, 2 if isinstance(error, UsageError) else 1)


def parser_of(name: str) -> Parser:
    """Import one command, and return its parser."""
    module = importlib.import_module(f"uort._cli.{name}")
    parser = Parser(f"uort {name}", inspect.getdoc(module.command))
    parser.set_defaults(command=module.command)
    module.configure(parser)
    return parser


def _fail(reason: object, status: int) -> int:
    output.console(stderr=True).print(output.text(f"uort: {reason}", "red"), soft_wrap=True)
    return status


def _dispatch(words: list[str]) -> int:
    name, *rest = words[words[:1] == ["--"] :] or [""]
    if name in COMMANDS:
        arguments = parser_of(name).parse(rest)
        return arguments.pop("command")(**arguments) or 0
    top = Parser("uort", "Every ONNX Runtime execution provider in one environment.")
    top.add_argument(
        "--version", action="version", version=f"uort {__version__}", help="Show the version."
    )
    listing = top.add_subparsers(title="commands", metavar="COMMAND", parser_class=ArgumentParser)
    for known in () if name == "--version" else COMMANDS:
        listing.add_parser(known, help=str(parser_of(known).description).splitlines()[0])
    top.parse_args(words[:1])
    top.print_help()
    return 2
