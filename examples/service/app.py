"""An HTTP service for one model: `MODEL=model.onnx SAMPLE=sample.npz gunicorn app:app`."""

import contextlib
import json
import logging
import os
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

import uort

MODEL = os.environ["MODEL"]
SAMPLE = dict(np.load(os.environ["SAMPLE"]))


class JsonLines(logging.Formatter):
    """UORT's records carry where the model runs, and why, as data."""

    def format(self, record: logging.LogRecord) -> str:
        data = {key: getattr(record, key, None) for key in ("model", "explanation", "attempt")}
        return json.dumps({"worker": record.process, "message": record.getMessage(), **data})


handler = logging.StreamHandler()
handler.setFormatter(JsonLines())
logging.getLogger("uort").addHandler(handler)
logging.getLogger("uort").setLevel(logging.INFO)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Runs in each worker after the fork, which neither a GPU nor a thread pool survives."""
    app.state.session = uort.create_session(MODEL, quiet=True)
    # A provider sets up its kernels on its first call, and FastAPI its threads.
    await run_in_threadpool(app.state.session.run, None, SAMPLE)
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/predict")
def predict(inputs: dict[str, list[Any]], request: Request) -> dict[str, Any]:
    session = request.app.state.session
    try:
        feed = {name: np.array(inputs[name], sample.dtype) for name, sample in SAMPLE.items()}
        outputs = session.run(None, feed)
    except (KeyError, ValueError) as error:
        raise HTTPException(422, f"{type(error).__name__}: {error}") from error
    names = [output.name for output in session.get_outputs()]
    return {name: value.tolist() for name, value in zip(names, outputs, strict=True)}


@app.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> str:
    """This worker's counts, in Prometheus's format."""
    found = uort.explain(request.app.state.session)
    labels = f'{{worker="{os.getpid()}",provider="{found.provider}"}}'
    counts = ("calls", "checked_calls", "diverted_calls")
    return "".join(f"uort_{name}_total{labels} {getattr(found, name)}\n" for name in counts)
