"""Writes reference.md from the code: `python docs/reference.py`. A test fails when it is stale."""

import argparse
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import uort
from uort._cli.main import COMMANDS, parser_of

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


def signature(name: str, function: object) -> str:
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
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
        "Pack authors also use [`uort.packs` and `uort.testing`](writing-a-pack.md).",
        *api(),
        "## Commands",
        "`python -m uort` is the same program. The status is 2 for a mistake in a command's use,\n"
        'and 1 for a failure. Every JSON report has `"format": 1`, and only gains fields.',
        *commands(),
        "## Variables",
        "\n".join(["| Variable | Effect |", "|---|---|", *variables]),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
