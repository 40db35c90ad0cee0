"""Make doctor.svg: `python -m docs.images.doctor`, from the top of a clone, on Linux.

It installs UORT in a new environment, lets `onnxruntime-gpu` overwrite the runtime, and pictures
what the doctor prints. Only the temporary folder's name is changed, to `~`.
"""

import io
import os
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support import wheels

COLUMNS = 90


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        venv = wheels.Venv(Path(home, "venv")).install("uort-pack-openvino", "pip")
        venv.install("--no-deps", "onnxruntime-gpu")
        terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": str(COLUMNS), "HOME": home}
        active = {"PATH": os.pathsep.join([str(venv.scripts), os.defpath])}
        shown = venv.run("-m", "uort", "doctor", env=terminal | active, check=False).stdout
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(f"$ uort doctor\n{shown.replace(home, '~').rstrip()}"))
    picture = console.export_svg(title="", unique_id="doctor")
    # Rich's template fetches a web font. Any monospaced one will do.
    start, end = picture.index("@font-face"), picture.index(".doctor-matrix")
    Path(__file__).with_suffix(".svg").write_text(picture[:start] + picture[end:], encoding="utf-8")


if __name__ == "__main__":
    main()
