"""`uort prepare` for model files, with samples of their inputs."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uort._backends import mistakes
from uort._backends.description import Argument
from uort._backends.options import Options
from uort._cli import feeds, output
from uort._cli.tune import with_progress
from uort._errors import InputError, UsageError
from uort._host import resources
from uort._tuning import api, preparing
from uort._tuning.job import Goal


def prepare(
    models: list[Path],
    inputs: list[str],
    out: Path,
    goal: Goal,
    tune: bool,
    budget: float | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Fill a folder for sessions that have the default options."""
    if not inputs:
        raise UsageError("a model is checked on a real input", "add --input FILE")
    if threads is not None:
        if not 0 < threads <= resources.usable_cpus():
            raise UsageError(
                f"--threads must be 1 to {resources.usable_cpus()} here, not {threads}"
            )
        os.environ["OMP_NUM_THREADS"] = str(threads)  # Which sessions and workers follow.
    backends = preparing.backends_for(out)
    misfits: dict[str, list[InputError]] = {}
    samples = functools.partial(_samples, files=inputs, misfits=misfits)
    jobs = [api.job_for(model, samples, goal, Options(), backends) for model in models]
    for file, errors in misfits.items():
        if len(errors) == len(models):
            raise InputError(f"{file} fits no model: {errors[0].reason}", errors[0].fix)
    for job in jobs:
        preparing.require_real_inputs(job)
    reports = []
    try:
        for model, job in zip(models, jobs, strict=True):
            if tune:
                for note in with_progress(job, budget, None).notes:
                    output.say(note)
            result = preparing.prepare(job)
            reports.append({"model": model, **result.to_dict()})
            if not as_json:
                _say(f"{model} runs on {result.place}", *map(str, result.attempts[:-1]))
    finally:
        preparing.publish(backends.store)
    if as_json:
        output.write_json({"folder": backends.store.folder, "models": reports})
    else:
        _say(f"Deploy {out} with the models, and set UORT_CACHE_DIR to it.")


def _samples(
    wanted: Sequence[Argument], files: list[str], misfits: dict[str, list[InputError]]
) -> list[dict[str, Any]]:
    """Return one model's samples, from the files that fit it."""
    fitting = []
    for file in files:
        try:
            for feed in feeds.samples(wanted, [file], []):
                if mistake := mistakes.of_values(wanted, feed):
                    raise mistake
            fitting.append(file)
        except InputError as error:
            misfits.setdefault(file, []).append(error)
    if not fitting:
        raise misfits[files[0]][-1]
    return feeds.samples(wanted, fitting, [])


def _say(*lines: str) -> None:
    output.console().print(output.text("\n  ".join(lines)), soft_wrap=True)
