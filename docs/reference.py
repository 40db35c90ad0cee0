"""Writes reference.md from the code: `python docs/reference.py`. A test fails when it is stale."""

import argparse
import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import uort
from uort import packs, testing
from uort._cli.main import COMMANDS, parser_of
from uort._doctor import report
from uort._packs.contract import Hooks
from uort._packs.supply.hardware import Accelerator
from uort._sessions.explanation import Attempt, Explanation

PAGE = Path(__file__).with_suffix(".md")

VARIABLES = {
    "UORT_DISABLE=1": "Leave `import onnxruntime` untouched.",
    "UORT_RUNTIME": "`stock`, `core`, or the name of a runtime pack, such as `cuda` or `dml`.",
    "UORT_PROVIDERS": "The order to try, such as `cuda,openvino`. The CPU provider ends it.",
    "UORT_STRICT=1": "Raise instead of falling back.",
    "UORT_VERIFY": "`0`, `1` or `always`, like `verify`. `0` gives the bare provider.",
    "UORT_BACKGROUND": "`1` prepares every provider in the background, and `0` waits for each.",
    "UORT_CACHE_DIR": "The cache folder. By default, `uort` in the user's cache folder.",
    "UORT_REQUIRE_PREPARED=1": "Raise for a session that `uort prepare` has not prepared.",
    "UORT_CACHE_SIZE": "The room for compiled models, such as `500MB`; by default, `10GB`.",
}


RESULTS = (
    Explanation,
    Attempt,
    report.Report,
    report.Machine,
    Accelerator,
    report.Runtime,
    report.ProviderStatus,
    report.Placement,
)


def signature(name: str, function: object) -> str:
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    # A path's repr names the system, and the page must be the same on each.
    kept = [
        p.replace(default=p.default.as_posix()) if isinstance(p.default, Path) else p for p in kept
    ]
    return f"`{name}{found.replace(parameters=kept, return_annotation=found.empty)}`"


def prose(documented: object) -> str:
    text = (inspect.getdoc(documented) or "").replace("Args:\n", "")
    return re.sub(r"^ {8}", "  ", re.sub(r"^ {4}(\w+):", r"- `\1`:", text, flags=re.M), flags=re.M)


def api() -> Iterator[str]:
    named = {name: getattr(uort, name) for name in uort.__all__ if not name.startswith("_")}
    errors = {n: v for n, v in named.items() if inspect.isclass(v) and issubclass(v, Exception)}
    for name in sorted(named.keys() - errors.keys(), key=str.lower):
        yield from (f"### {name}", signature(f"uort.{name}", named[name]), prose(named[name]))
        methods = vars(named[name]).items() if inspect.isclass(named[name]) else ()
        for method, function in methods:
            if inspect.isfunction(function) and not method.startswith("_"):
                yield f"{signature(f'.{method}', function)}: {prose(function)}"
    bases = {name: ", ".join(b.__name__ for b in kind.__bases__) for name, kind in errors.items()}
    rows = (f"| `{name}` | {bases[name]} | {prose(kind)} |" for name, kind in errors.items())
    yield from ("### Errors", "\n".join(["| Class | Is a | Meaning |", "|---|---|---|", *rows]))


def annotation(kind: type, field: ast.AnnAssign) -> str:
    """A field's type as the source has it, or its values where it has only a few."""
    hint = kind.__annotations__[field.target.id]
    if get_origin(hint) is Literal:
        return " | ".join(map(repr, get_args(hint)))
    return ast.unparse(field.annotation)


def record(kind: type) -> Iterator[str]:
    """A dataclass's fields and properties, each with the docstring that follows it."""
    body = ast.parse(inspect.getsource(kind)).body[0].body
    lines = []
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign):
            name = f"{node.target.id}: {annotation(kind, node)}"
            if isinstance(node.value, ast.Constant) and node.value.value:
                name += f" = {node.value.value!r}"
            meaning = following.value.value if isinstance(following, ast.Expr) else ""
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            is_property = isinstance(getattr(kind, node.name), property)
            name = node.name if is_property else f"{node.name}()"
            meaning = ast.get_docstring(node) or ""
        else:
            continue
        lines.append(" ".join([f"- `{name}`", *meaning.split()]))
    yield from (f"### {kind.__name__}", prose(kind), "\n".join(lines))


def pack_api() -> Iterator[str]:
    yield from ("### Hooks", prose(Hooks))
    for name, hook in vars(Hooks).items():
        if name.startswith("uort_"):
            yield f"{signature(name, hook)}: {prose(hook)}"
    for module in (packs, testing):
        for name in module.__all__:
            value = getattr(module, name)
            if dataclasses.is_dataclass(value):
                yield from record(value)
            elif inspect.isfunction(value):
                call = signature(f"{module.__name__}.{name}", value)
                yield from (f"### {name}", call, prose(value))


def commands() -> Iterator[str]:
    for name in COMMANDS:
        parser, rows = parser_of(name), ["| Argument | Meaning |", "|---|---|"]
        for action in parser._actions:
            if action.dest != "help" and action.help != argparse.SUPPRESS:
                value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
                form = f"{', '.join(action.option_strings)} {value}".strip()
                rows.append(f"| `{form}` | {action.help % vars(action)} |")
        yield from (f"### uort {name}", parser.description, "\n".join(rows))


def page() -> str:
    variables = (f"| `{name}` | {effect} |" for name, effect in VARIABLES.items())
    parts = [
        "# Reference",
        "<!-- Written by reference.py, from the code. -->",
        "## Python",
        *api(),
        "## Results",
        "`uort.explain` returns an `Explanation`. `uort.diagnose` returns a `Report`, which\n"
        "`uort doctor --json` writes field for field.",
        *(part for kind in RESULTS for part in record(kind)),
        "## Commands",
        "`python -m uort` is the same program. The status is 2 for a mistake in a command's use,\n"
        'and 1 for a failure. Every JSON report has `"format": 1`, and only gains fields.',
        *commands(),
        "## Variables",
        "\n".join(["| Variable | Effect |", "|---|---|", *variables]),
        "## Packs",
        "These names of `uort.packs` and `uort.testing` are for\n"
        "[writing a pack](writing-a-pack.md).",
        *pack_api(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
