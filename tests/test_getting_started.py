"""The commands of docs/getting-started.md, as written, in a copy of the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STEP = "\n::step::\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the page is written for Linux")
def test_the_page_runs_as_written(tmp_path):
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, files.split("\0")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name, follow_symlinks=False)
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    commands = re.findall(r"^```sh\n(.+)\n```", page, re.MULTILINE)
    afterwards = "test ! -e .venv/bin/uort && python examples/read_pages.py 9 1"
    script = f"\nprintf '{STEP}'\n".join(f"{line} || exit" for line in (*commands, afterwards))
    environment = {name: value for name, value in os.environ.items() if name != "UORT_BACKGROUND"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=environment, text=True, **streams
    )
    print(done.stdout)  # With `pytest -s`, to copy into the page.
    assert done.returncode == 0
    *_, doctor, compared, prepared, deployed, _, on_stock = done.stdout.split(STEP)
    assert "OpenVINO" in doctor
    assert "The output is the same." in compared
    assert "The output is the same." in prepared
    assert "(tuned: " in deployed
    assert on_stock.startswith("Page 9: Deliver")
    assert on_stock in deployed
