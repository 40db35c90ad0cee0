"""`uort bundle`: write ONNX Runtime, UORT and its packs as one folder to copy."""

import argparse
from pathlib import Path

from uort._cli import output, transfer
from uort._cli.parser import Parser
from uort._errors import UsageError
from uort._shipping import bundle, licences


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="Where to write the `onnxruntime` folder."
    )
    parser.add_argument("more_packs", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.repeated(
        "--packs",
        metavar="NAME...",
        help="The packs to include, such as `openvino dml`, or `none`. Default: all.",
    )
    parser.add_argument(
        "--wheelhouse",
        type=Path,
        metavar="DIR",
        help="Take the packages from a folder that `uort wheelhouse` made, "
        "not from this environment.",
    )
    parser.add_argument(
        "--msvc-runtime",
        type=Path,
        metavar="DIR",
        help="For Windows: include Microsoft's C++ runtime DLLs, from this folder.",
    )
    parser.json_flag()


def command(
    folder: Path,
    more_packs: list[str],
    packs: list[str],
    wheelhouse: Path | None,
    msvc_runtime: Path | None,
    as_json: bool,
) -> None:
    """Write ONNX Runtime, UORT and its packs as one folder that needs only numpy beside it."""
    if more_packs and not packs:
        raise UsageError(
            f"only one folder can be given, and {more_packs[0]!r} is a second",
            "if it is a pack's name, put --packs before it",
        )
    names = ",".join([*packs, *more_packs]).split(",") if packs else None
    with transfer.Display() as display:
        path, record, components = bundle.build(
            folder, names, wheelhouse=wheelhouse, msvc_runtime=msvc_runtime, progress=display
        )
    if as_json:
        rows = [
            {**entry._asdict(), "terms": entry.terms.text, "limited": entry.terms.limited}
            for entry in components
        ]
        output.write_json({**transfer.report(path, record), "components": rows})
        return
    lines = [
        f"{path} holds {', '.join(record.requested) or 'no packs'}, {output.size(record.size)}, "
        f"for Python {record.python} on {record.platform}.",
        "Copy it into site-packages, or beside an embedded python.exe, along with numpy.",
    ]
    if limited := [entry.name for entry in components if entry.terms.limited]:
        lines.append(
            f"Licence terms restrict redistributing {', '.join(limited)}: see {licences.SUMMARY}."
        )
    output.console().print(output.text("\n".join(lines)), soft_wrap=True)
