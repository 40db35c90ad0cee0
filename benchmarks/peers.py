"""The ways to trade accuracy for speed by hand, and their errors on the unseen inputs.

    python -m benchmarks.peers [--only TEXTS]

Neither depends on UORT, so the quantised models and the errors are kept beside the models, for
this processor and these versions of the tools. The command works them out ahead of a benchmark.
"""

import argparse
import hashlib
import inspect
import json
import math
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

import uort_pack_openvino
from benchmarks import harness, report
from benchmarks.contenders import OPENVINO
from benchmarks.harness import LIMIT, Way, peer, say
from benchmarks.real_inputs import SEEN, UNSEEN
from benchmarks.report import DEFAULT
from benchmarks.workloads import Workload
from tests.support import models
from uort._host import resources
from uort._worker.process import RemoteError, Worker, WorkerDied

TRANSFORMERS = ("minilm", "minilm-int8", "whisper-encoder")
BFLOAT16 = {"load_config": {"CPU": {"INFERENCE_PRECISION_HINT": "bf16"}}}


def _openvino(name: str, form: str = "", **arguments: Any) -> dict[str, tuple[str, Way]]:
    return {
        name + suffix: (form, peer("by_hand", provider=OPENVINO, fixed=fixed, **arguments))
        for fixed, suffix in ((False, ""), (True, ", fixed"))
    }


PEERS = {
    DEFAULT: ("", peer("default")),
    **_openvino("float32"),
    **_openvino("bfloat16", options=BFLOAT16),
    "dynamic int8": ("dynamic", peer("default")),
    "8-bit weights": ("weights", peer("default")),
    **_openvino("NNCF int8", "static"),
}
"""For each, the quantised form that it runs, if any, and how."""


def ways(workload: Workload) -> dict[str, Way]:
    """The peers whose models can be made, less bfloat16 where OpenVINO would only emulate it."""
    files = {form: _made(workload, form) for form in {form for form, _ in PEERS.values()}}
    native = "bf16" in (resources.instruction_sets() or "bf16")
    return {
        name: way._replace(model=files[form])
        for name, (form, way) in PEERS.items()
        if files[form] and (native or not name.startswith("bfloat16"))
    }


def unseen_errors(workload: Workload, workers: dict[str, Worker]) -> dict[str, list[float]]:
    """Each contender's error on each unseen input, against the default session."""
    plugin = Path(uort_pack_openvino.__file__).with_name("donor.json").read_text()
    key = _digest(report.machine(), plugin, PEERS, inspect.getsource(error))
    path = _folder(workload) / f"errors-{key}.json"
    errors = json.loads(path.read_text()) if path.exists() else {}
    feeds = [workload.real(index) for index in UNSEEN]
    wanted = [workers[DEFAULT].call("outputs", feed, timeout=LIMIT) for feed in feeds]
    errors[DEFAULT] = [0.0] * len(feeds)
    for name, worker in workers.items():
        if name in errors:
            continue
        try:
            got = (worker.call("outputs", feed, timeout=LIMIT) for feed in feeds)
            errors[name] = [max(map(error, *pair)) for pair in zip(got, wanted, strict=True)]
        except (RemoteError, WorkerDied) as failure:
            if name not in PEERS:
                raise
            say(f"  {name} fails on an unseen input: {str(failure)[:100]!r}")
    path.write_text(json.dumps({name: errors[name] for name in PEERS if name in errors}))
    return {name: errors[name] for name in workers if name in errors}


def error(got: Any, want: Any) -> float:
    """One minus the cosine, for the worst item along the first axis.

    A cosine is blind to an item of one value, so there it is the largest difference as a share of
    the largest value.
    """
    if got.shape != want.shape or not np.isfinite(got).all():
        return math.inf
    a, b = (np.atleast_1d(x).astype(float) for x in (got, want))
    a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    tiny = np.finfo(float).tiny
    if a.shape[1] == 1:
        return float(np.abs(a - b).max() / max(np.abs(b).max(), tiny))
    norms = np.maximum(np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1), tiny)
    return float(np.where((a == b).all(axis=1), 0, 1 - (a * b).sum(axis=1) / norms).max())


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _folder(workload: Workload) -> Path:
    tools = [version(name) for name in ("onnxruntime", "nncf")]
    source = Path(__file__).with_name("quantisers.py").read_text()
    sample = [value.tobytes() for value in workload.real(0).values()]
    folder = models.FOLDER / "peers" / f"{workload.slug}-{_digest(tools, source, sample)}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _made(workload: Workload, form: str) -> str | None:
    """The model's path. A tool's refusal is remembered, but a crash or a lack of time is not."""
    if not form:
        return str(workload.path)
    path = _folder(workload) / f"{form}.onnx"
    refusal, partial = path.with_suffix(".txt"), path.with_suffix(f".{os.getpid()}.onnx")
    if not path.exists() and not refusal.exists():
        samples = [workload.real(index) for index in SEEN]
        job = (form, str(workload.path), str(partial), samples, workload.model in TRANSFORMERS)
        try:
            target = "benchmarks.quantisers:Quantiser"
            with Worker(target, env=harness.WITHOUT_UORT, quiet=True) as worker:
                if reason := worker.call("make", *job, timeout=LIMIT):
                    refusal.write_text(reason, "utf-8")
                else:
                    partial.replace(path)
        except WorkerDied as failure:
            say(f"  no {form} form: {str(failure)[:100]!r}")
        partial.unlink(missing_ok=True)
    if refusal.exists():
        say(f"  no {form} form: {refusal.read_text('utf-8')[:100]!r}")
    return str(path) if path.exists() else None


def _prepare(workload: Workload, _: Path) -> None:
    feed = workload.real(UNSEEN[0])
    with harness.all_started(ways(workload), str(workload.path), feed) as workers:
        for name, errors in unseen_errors(workload, workers).items():
            print(f"{workload.title:18} {name:17} {max(errors):.2g}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", help="parts of workloads' titles, with commas")
    harness.for_each(parser.parse_args().only, _prepare)


if __name__ == "__main__":
    main()
