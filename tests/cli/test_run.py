import io
import json

import numpy as np
import pytest

from tests.cli.support import report, uort
from tests.support import graphs
from tests.support.sessions import OPENVINO, needs_openvino, on_cpu

X = graphs.rows()["x"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return graphs.save(tmp_path, graphs.dense())


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def npz(*unnamed, **arrays):
    np.savez_compressed(content := io.BytesIO(), *unnamed, **arrays)
    return content.getvalue()


def run(capfd, *arguments, **options):
    return uort(capfd, "run", "model.onnx", "-p", "cpu", "--runs", "1", *arguments, **options)


@needs_openvino
def test_with_no_model_it_runs_a_sample_on_the_best_provider(capfd):
    shown = uort(capfd, "run", "--runs", "3").out
    assert f"2 on {OPENVINO}" in shown
    assert "the median of 3 runs" in shown
    found = report(capfd, "run", "--runs", "1")
    assert (found["format"], found["provider"], found["check"]) == (1, OPENVINO, "right")


@pytest.mark.parametrize(
    "content",
    [
        npy(X),
        npy(np.asfortranarray(X.astype(">f8"))),
        npz(x=X),
        npz(X),
        json.dumps({"x": X.tolist()}).encode(),
        json.dumps(X.tolist(), indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(X.tolist()).encode("utf-16"),
    ],
    ids=["npy", "npy float64", "npz", "npz unnamed", "json", "json with BOM", "json in UTF-16"],
)
def test_inputs_as_people_save_them(capfd, tmp_path, content):
    (tmp_path / "my input=1").write_bytes(content)
    run(capfd, "-i", "my input=1", "-o", "out.npz")
    assert (np.load("out.npz")["y"] == on_cpu(graphs.dense(), {"x": X})[0]).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (npy(X)[:300], "it is truncated"),
        (npz(x=X)[:300], "not a zip file"),
        (npy(np.array([{}], object)), "pickled objects"),
        (npz(z=X), "no input 'z'"),
        (npy(X[0]), "must have the shape [N, 64], not [64]"),
        (b"[[1], [1, 2]]", "rows of equal length"),
        (b'[[1, "N/A"]]', "must be an array of float32, but it holds 'N/A'"),
        (b"[[1, null]]", "but it holds None"),
        (b"[[1e300]]", "cannot hold 1e+300"),
        (b"1,2,3", "not .npy, .npz or valid JSON"),
        (b"[" * 100_000, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_file_gets_one_line_and_leaves_the_output_alone(
    capfd, tmp_path, content, cause
):
    (tmp_path / "input").write_bytes(content)
    (tmp_path / "out.npz").write_text("earlier")
    (line,) = run(capfd, "-i", "input", "-o", "out.npz", status=2).err.splitlines()
    assert cause in line
    assert (tmp_path / "out.npz").read_text() == "earlier"


@pytest.mark.parametrize("shape", ["x=5x64", "5,64", "N=5"])
def test_generated_inputs_take_a_shape_or_a_dimension(capfd, shape):
    run(capfd, "--shape", shape, "-o", "out.json")
    with open("out.json") as file:
        assert np.shape(json.load(file)["h0"]) == (5, 64)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shape", "x=big"], "is not a shape"),
        (["--shape", "N=999999999999"], "over the limit of 4 GiB"),
        (["-o", "out.txt"], "use .npz, .npy or .json"),
        (["-o", "out.npy"], "holds one array, not 2"),
        (["-i", "nothing.npy"], "nothing.npy cannot be read"),
        (["-p", "\x1b[31m[red]"], r"'\x1b[31m[red]'"),
    ],
)
def test_a_bad_argument(capfd, tmp_path, arguments, cause):
    assert cause in run(capfd, *arguments, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@needs_openvino
def test_the_cache_lists_and_clears_what_a_run_left(capfd, model, tmp_path):
    checked = ["run", model, "-p", "openvino", "--verify", "--runs", "1"]
    assert report(capfd, *checked)["check"] == "pending"  # A generated input is no evidence.
    np.savez(tmp_path / "real.npz", **graphs.rows())
    uort(capfd, *checked, "-i", tmp_path / "real.npz")
    assert f"{OPENVINO}: right" in uort(capfd, "cache").out
    uort(capfd, "cache", "clear", "--only", "verdicts")
    kinds = {item["kind"] for item in report(capfd, "cache")["items"]}
    assert kinds == {"probes", "compiled"}
    uort(capfd, "cache", "clear")
    assert [report(capfd, "cache")[field] for field in ("items", "size")] == [[], 0]
