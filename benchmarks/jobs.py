"""The programs that benchmarks/whole.py times. They know nothing of UORT.

    python benchmarks/jobs.py NAME MODEL

Each prints a line for every answer.
"""

import multiprocessing
import sys

import numpy as np
import onnxruntime


def session_for(model: str, threads: int = 0) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, onnxruntime.get_available_providers())


def embed(model: str, shapes: list[tuple[int, int]]) -> None:
    session, rng = session_for(model), np.random.default_rng(0)
    for shape in shapes:
        ids = rng.integers(1000, 30000, shape)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        print(session.run(None, feed)[0].argmax(), flush=True)


def one_call(model: str) -> None:
    embed(model, [(1, 16)])


def embedding(model: str) -> None:
    """512 passages in batches of eight, each padded to its longest."""
    embed(model, [(8, int(length)) for length in np.random.default_rng(1).integers(80, 129, 64)])


def decoder(model: str) -> None:
    """400 tokens, greedily."""
    session = session_for(model)
    names = [argument.name for argument in session.get_inputs()[1:]]
    ids, past = [464, 4950, 1517, 546, 4673, 318], [np.zeros((1, 12, 0, 64), "f")] * len(names)
    for _ in range(400):
        feed = {"ids": np.int64([ids]), **dict(zip(names, past, strict=True))}
        logits, *past = session.run(None, feed)
        ids = [logits[0, -1].argmax()]
        print(*ids, flush=True)


def classify(model: str) -> None:
    session, rng = session_for(model, threads=1), np.random.default_rng(0)
    for _ in range(800):
        session.run(None, {"x": rng.random((6, 3, 48, 192), "f")})
        print("answer\n", end="", flush=True)  # In one write, as the other worker writes too.


def pool(model: str) -> None:
    """Two workers with one thread each."""
    with multiprocessing.get_context("spawn").Pool(2) as workers:
        workers.map(classify, [model] * 2)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
