"""Prove UORT on this machine's GPU, with no network, and write one JSON report.

It checks and joins the kit's pieces, installs into a folder of its own, and runs each step even if
another fails. The status is 0 if every step passed. It needs only Python's standard library.
"""

import argparse
import contextlib
import hashlib
import json
import os
import platform
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
MARK = "made-by-uort-kit"
PACKS = {"cuda": "uort_pack_cuda*", "dml": "uort_pack_dml*", "openvino": "uort_pack_openvino*"}
"""The providers that can be the subject, the likeliest first, and their wheels."""
ABSENT_MODELS = "not (minilm or recogniser or silero)"


class Proof:
    """One run: its folder, its time and its report."""

    def __init__(self, folder, report_file, seconds):
        self.folder, self.report_file = folder, report_file
        self.start, self.seconds = time.monotonic(), seconds
        self.python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        machine = {"python": platform.python_version(), "platform": platform.platform()}
        self.report = {"version": 1, "passed": False, **machine, "steps": {}}

    @contextlib.contextmanager
    def step(self, name):
        """Record a step, whatever becomes of it, and save the report."""
        began, record = time.monotonic(), self.report["steps"].setdefault(name, {"passed": False})
        try:
            yield record
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            record["error"] = str(error)
        record["seconds"] = round(time.monotonic() - began, 1)
        self.report["seconds"] = round(time.monotonic() - self.start, 1)
        self.save()
        outcome = (
            "passed" if record["passed"] else f"FAILED: {record.get('error', 'see the report')}"
        )
        print(f"{name:12} {record['seconds']:6.1f} s  {outcome}", flush=True)

    def save(self):
        self.report_file.write_text(json.dumps(self.report, indent=1), encoding="utf-8")

    def run(self, record, share, *arguments, **variables):
        """Run the kit's Python, for at most this share of the time that is left."""
        limit = max(1, share * (self.start + self.seconds - time.monotonic()))
        ours = ("PYTHON", "PIP_", "UORT_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)} | variables
        environment |= {"PYTHONUTF8": "1", "ORT_DISABLE_TELEMETRY": "1"}
        environment |= {"UORT_CACHE_DIR": self.folder / "cache", "UORT_TEST_DATA": self.folder}
        # Files, since a worker that outlives the step would hold a pipe open.
        files = [self.folder / f"{list(self.report['steps'])[-1]}.{end}" for end in ("out", "err")]
        with files[0].open("wb") as out, files[1].open("wb") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "timeout": limit}
            options |= {"cwd": self.folder, "env": {k: str(v) for k, v in environment.items()}}
            try:
                record["status"] = subprocess.run([self.python, *arguments], **options).returncode
            except subprocess.TimeoutExpired:
                record["error"] = f"it was stopped after {limit:.0f} seconds"
        output, log = (file.read_text("utf-8", "replace").replace("\0", "") for file in files)
        record.update(passed=record.get("status") == 0, log=log[-20_000:])
        try:
            record["result"] = json.loads(output)
        except ValueError:
            record["output"] = output[-20_000:]


def assemble(folder):
    """Check every piece, unpack them into an empty folder, and return the manifest."""
    manifest = json.loads((HERE / "kit.json").read_text(encoding="utf-8"))
    if manifest["version"] != 1:
        raise ValueError("kit.json is from another version of the kit than this runner")
    if folder.exists() and any(folder.iterdir()):
        if not (folder / MARK).exists():
            raise ValueError(f"{folder} holds other files: give another --folder")
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    bad = []
    with (folder / "kit.zip").open("wb") as whole:
        for name, digest in manifest["pieces"].items():
            content = (HERE / name).read_bytes() if (HERE / name).exists() else b""
            whole.write(content)
            bad += [name] * (hashlib.sha256(content).hexdigest() != digest)
    if bad:
        raise ValueError(f"copy these again, as they are missing or damaged: {', '.join(bad)}")
    with zipfile.ZipFile(folder / "kit.zip") as archive:
        archive.extractall(folder)
    (folder / "kit.zip").unlink()
    return manifest


def install(proof, record, left_out):
    """Install with the kit's own pip. What was left out comes from the Python that runs this."""
    home = proof.folder / "venv"
    venv.create(home, symlinks=os.name != "nt")
    wheels = sorted(proof.folder.glob("wheels/*.whl"))
    (pip,) = proof.folder.glob("wheels/pip-*.whl")
    command = (pip / "pip", "--isolated", "install", "--no-index", "--no-deps", "--no-compile")
    proof.run(record, 0.5, *command, *wheels, PIP_CONFIG_FILE=os.devnull)
    if left_out:
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": home, "platbase": home}))
        theirs = [*site.getsitepackages(), site.getusersitepackages()]
        (packages / "target.pth").write_text("\n".join(theirs), encoding="locale")


def examine(proof, provider):
    """The five steps. Each has a share of the time that the earlier ones left."""
    tested = "cuda,tensorrt,tensorrt-rtx" if provider == "cuda" else provider
    with proof.step("doctor") as record:
        proof.run(record, 0.3, "-m", "uort", "doctor", "--json", "--require", provider)
    with proof.step("benchmark") as record:
        proof.run(record, 0.3, "-m", "tests.kit.speed", provider)
    with proof.step("conformance") as record:
        sample = ("--provider", provider, "--sample=100", "--in-process", "--jobs=1")
        # The cases' own tolerances are for float32.
        proof.run(record, 0.4, "-m", "benchmarks.conformance", *sample, NVIDIA_TF32_OVERRIDE="0")
    with proof.step("sweep") as record:
        proof.run(record, 0.5, "-m", "uort.testing", "--sweep", provider, "--sample=30", "--json")
    with proof.step("tests") as record:
        tests = ("tests/gpu", "--require-gpu", "-v", "--tb=short", "-k", ABSENT_MODELS)
        proof.run(record, 1, "-m", "pytest", *tests, UORT_TEST_PROVIDERS=tested)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--provider", choices=PACKS, help="default: the first that the kit has")
    parser.add_argument("--folder", type=Path, default=HERE / "work", help="where to install")
    parser.add_argument("--report", type=Path, default=HERE / "report.json")
    parser.add_argument("--seconds", type=float, default=470, help="the time for everything")
    arguments = parser.parse_args()
    proof = Proof(arguments.folder.resolve(), arguments.report, arguments.seconds)
    with proof.step("assemble") as assembly:
        proof.report["left_out"] = assemble(proof.folder)["left_out"]
        assembly["passed"] = True
    if assembly["passed"]:
        with proof.step("install") as record:
            install(proof, record, proof.report["left_out"])
        held = (name for name, wheel in PACKS.items() if any(proof.folder.glob(f"wheels/{wheel}")))
        proof.report["provider"] = arguments.provider or next(held, "cuda")
        examine(proof, proof.report["provider"])
    proof.report["passed"] = all(step["passed"] for step in proof.report["steps"].values())
    proof.save()
    print(f"The report is {arguments.report}")
    return 0 if proof.report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
