import subprocess
import sys

import pytest

from tests.support import graphs
from uort._programs import searching
from uort._programs.program import Program, Way
from uort._tuning import arrays
from uort._tuning.samples import Samples

EVERY_METHOD = """
import multiprocessing, threading

def in_child():
    session_for().run(["y"], rows(count=7))

def main():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, value = session_for(options=options), ort.OrtValue.ortvalue_from_numpy
    session.run(["y"], {"x": rows(count=2)["x"].tolist()})
    session.run_with_ort_values(["y"], {"x": value(rows(count=3)["x"])})
    binding, x = session.io_binding(), rows(count=4)["x"]
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    native, done = ort.capi._pybind_state, threading.Event()
    feeds, fetches, x = native.OrtValueVector(), native.OrtValueVector(), rows(count=5)["x"]
    feeds.push_back(value(x)._get_c_value())
    cpu = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)
    session.run_with_ortvaluevector(ort.RunOptions(), ["x"], feeds, ["y"], fetches, [cpu])
    feed = rows(count=6)
    session.run_async(["y"], feed, lambda *_: done.set(), None)
    done.wait()
    child = multiprocessing.get_context("spawn").Process(target=in_child)
    child.start()
    child.join()

if __name__ == "__main__":
    main()
"""


def recorded(program, tmp_path, samples=16):
    (scratch := tmp_path / "scratch").mkdir()
    run = Program(program[1:], [], scratch).run(Way({"UORT_BACKGROUND": ""}, samples=samples))
    assert run.status == 0, run.last_words
    return run


def test_every_run_method_and_a_child_process_are_timed_and_recorded(app, tmp_path):
    run = recorded(app(EVERY_METHOD), tmp_path)
    (model,) = searching.models_of(run.sessions)
    feeds = map(arrays.read_npz, run.trace.samples(model.recipe["digest"]))
    assert sorted(len(feed["x"]) for feed in feeds) == [2, 3, 4, 5, 6, 7]
    assert [session.calls for session in run.sessions] == [5, 1]
    assert run.sessions[0].recipe["options"][0] == {"intra_op_num_threads": 2}
    assert model.recipe["outputs"] == ["y"]


def test_a_decoders_rare_first_steps_and_its_late_ones_are_both_sampled(app, tmp_path):
    decoder = "g (float[1,N] x, float[1,P] past) => (float[1,T] y) { y = Concat<axis=1>(past, x) }"
    graphs.save(tmp_path, graphs.parse(decoder))
    code = """
session, rng = session_for(), np.random.default_rng(0)
for prompt in range(3):
    past = np.zeros((1, 0), "f")
    for step in range(300):
        x = rng.random((1, 1 if step else 9 + prompt), "f")
        (past,) = session.run(None, {"x": x, "past": past})
"""
    run = recorded(app(code), tmp_path)
    files, calls = zip(*searching._chosen(sorted(run.trace.path.glob("*.npz")), 16), strict=True)
    feeds = list(map(arrays.read_npz, files))
    lengths = sorted(feed["past"].shape[1] for feed in feeds)
    assert lengths.count(0) == 2
    assert lengths[2] < 100 < 200 < lengths[-1]
    samples = Samples(feeds, calls)
    first_steps = sum(share for feed, share in samples.timed if not feed["past"].size)
    assert first_steps == pytest.approx(3 / 900, rel=0.2)
    assert not samples.recur


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_that_ends_abruptly_reports_only_its_own_calls(app, tmp_path):
    code = """
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = session_for(options=options)
for _ in range(3):
    session.run(None, rows())
if not os.fork():
    session.run(None, rows())
    os._exit(0)
os.wait()
"""
    assert [session.calls for session in recorded(app(code), tmp_path).sessions] == [3, 1]


def test_exec_tune_runs_the_program_once_and_says_what_it_left_out(app, tmp_path):
    code = """
import shutil, tempfile
with tempfile.TemporaryDirectory() as folder:
    session_for(shutil.copy("model.onnx", folder + "/fleeting.onnx")).run(None, rows())
session_for(open("other.onnx", "rb").read())
print("ran")
"""
    graphs.save(tmp_path, graphs.dense(seed=1), "other.onnx")
    command = [sys.executable, "-m", "uort", "exec", "--tune", "--budget=1", *app(code)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "ran\n"
    assert "fleeting.onnx is tuned: " in done.stderr
    assert ") was not tuned: it took only 0.0% of the models' time" in done.stderr
