"""A routed session behaves as upstream's, in every method and in every state."""

import gc
import json
import pickle
import queue
import threading
import time

import numpy as np
import onnxruntime as ort
import pytest
from onnxruntime.capi import _pybind_state as native

import uort
from tests.sessions import contract
from tests.support import graphs
from tests.support.sessions import OPENVINO, evaluate, needs_openvino, outcomes, python
from uort._upstream import sessions
from uort._verify import admission

every_program = pytest.mark.parametrize("name", contract.PROGRAMS)
# A binding runs as it is on any session on the processor, and is relayed to or from a device.
both_places = pytest.mark.parametrize("on_cpu", [True, False], ids=["processor", "device"])


@pytest.fixture(scope="module")
def plain():
    code = "import runpy; runpy.run_module('tests.sessions.contract', run_name='__main__')"
    traces = json.loads(python(code, env={"UORT_DISABLE": "1"}).stdout)
    assert traces.pop("patched") is False
    return traces


@pytest.fixture
def compare(plain, script, capfd):
    """Run a program on a routed session, hold its trace against upstream's, and explain."""

    def run(name, on_cpu, *, n=3, pause=lambda session: None, env=None, **arguments):
        program, kind = contract.PROGRAMS[name]
        if env is None:
            arguments |= {"prefer": "gamma,cpu", "provider_options": {"gamma": {"on_cpu": on_cpu}}}
        env = env or script.env()
        session = env.create_session(
            contract.model(kind), contract.options(), quiet=True, **arguments
        )
        trace = program(session, kind, n=n).trace(lambda: pause(session))
        for got, want in zip(json.loads(json.dumps(trace)), plain[f"{name} {n}"], strict=True):
            assert got == want
        assert capfd.readouterr() == ("", "")
        return outcomes(session), uort.explain(session)

    return run


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@every_program
@both_places
def test_passing(compare, name, on_cpu):
    found, told = compare(name, on_cpu, verify=False)
    assert (found, told.checked_calls, told.diverted_calls) == ({"gamma": "running"}, 0, 0)


@every_program
@both_places
def test_checked(compare, script, name, on_cpu):
    found, told = compare(name, on_cpu, verify="always")
    assert (found, told.check, told.checked_calls) == ({"gamma": "running"}, "right", 4)
    assert len(script.events("run")) == 4


@every_program
@both_places
def test_diverted(compare, script, name, on_cpu):
    found, told = compare(name, on_cpu, verify=True, n=contract.LARGE)
    assert (found, script.events("run")) == ({"gamma": "running"}, [])
    assert told.diverted_calls >= 4


@every_program
@both_places
def test_stepping_down_from_a_wrong_provider(compare, script, tmp_path, name, on_cpu):
    other = graphs.save(tmp_path, contract.model(contract.PROGRAMS[name][1], weight=5))
    script.say(gamma={"model": str(other)})
    assert compare(name, on_cpu, verify=True)[0] == {"gamma": "wrong", "cpu": "running"}


@every_program
@both_places
@pytest.mark.parametrize(("fault", "outcome"), [("error", "failed"), ("wrong", "wrong")])
def test_stepping_down_halfway(compare, script, name, on_cpu, fault, outcome):
    found, _ = compare(
        name, on_cpu, verify="always", pause=lambda _: script.say(gamma={"run": fault})
    )
    assert found == {"gamma": outcome, "cpu": "running"}


@every_program
def test_promoted(compare, script, name):
    def wait_for_the_move(session):
        until(lambda: not uort.explain(session).pending)

    found, _ = compare(name, True, verify=True, background=True, pause=wait_for_the_move)
    assert found == {"gamma": "running"}


@needs_openvino
@pytest.mark.parametrize("name", [name for name in contract.PROGRAMS if "dense" in name])
@pytest.mark.parametrize("n", [3, contract.LARGE])
def test_on_openvino(compare, name, n):
    found, told = compare(
        name, True, n=n, env=uort.Environment(), prefer="openvino", verify="always"
    )
    assert found == {"openvino": "running"}
    assert told.checked_calls == (4 if n == 3 else 0)


@pytest.mark.parametrize("name", [name for name in contract.PROGRAMS if "dense" in name])
def test_in_a_worker(plain, name, isolated):
    program, kind = contract.PROGRAMS[name]
    assert json.loads(json.dumps(program(isolated, kind).trace())) == plain[f"{name} 3"]


@pytest.fixture(scope="module")
def isolated():
    arguments = contract.model("dense"), contract.options()
    return uort.create_session(*arguments, prefer="cpu", isolate=True, quiet=True)


def test_a_value_that_the_session_made_outlasts_a_move(script):
    session = script.env().create_session(graphs.relu(), prefer="alpha,cpu", quiet=True)
    if not hasattr(session, "create_ortvalue_from_shape_and_type"):
        pytest.skip("this release's sessions make no values")
    value = session.create_ortvalue_from_shape_and_type([2], np.float32, "cpu")
    value.update_inplace(np.float32([-1, 2]))
    script.say(alpha={"run": "error"})
    for _ in range(2):
        assert session.run(None, {"x": value})[0].tolist() == [0, 2]


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def test_upstream_has_no_method_that_uort_has_not_considered():
    """A new one that computes, or binds a value, must join `RUN_METHODS` or `BINDING_METHODS`."""
    computes_nothing = {
        *("get_inputs", "get_outputs", "get_overridable_initializers", "get_modelmeta"),
        *("get_input_memory_infos", "get_output_memory_infos", "get_input_epdevices"),
        *("get_providers", "get_provider_options", "get_provider_graph_assignment_info"),
        *("get_session_options", "set_providers", "enable_fallback", "disable_fallback"),
        *("end_profiling", "get_profiling_start_time_ns", "get_tuning_results"),
        *("set_tuning_results", "set_ep_dynamic_options", "io_binding"),
        *("create_ortvalue_from_shape_and_type", "release_captured_graph"),
    }
    assert public(ort.InferenceSession) - computes_nothing == set(sessions.RUN_METHODS)
    assert {n for n in public(native.InferenceSession) if "run" in n} == set(sessions.RUN_METHODS)
    binds_nothing = {"synchronize_inputs", "synchronize_outputs"}
    binds_nothing |= {"get_outputs", "get_outputs_as_ortvaluevector"}
    assert public(ort.IOBinding) - binds_nothing == set(sessions.BINDING_METHODS)


def test_what_uort_wraps_can_still_be_pickled():
    owners = (ort, ort.InferenceSession, ort.IOBinding)
    members = [getattr(owner, name) for owner in owners for name in public(owner)]
    wrapped = [member for member in members if hasattr(member, "__wrapped__")]
    assert {ort.get_available_providers, ort.InferenceSession.run} <= set(wrapped)
    assert [pickle.loads(pickle.dumps(member)) for member in wrapped] == wrapped


@pytest.mark.parametrize("name", [name for name in contract.PROGRAMS if "dense" in name])
def test_a_call_that_is_cancelled_while_the_provider_runs_raises(script, plain, monkeypatch, name):
    program, kind = contract.PROGRAMS[name]
    session = script.env().create_session(contract.model(kind), contract.options(), quiet=True)
    options = ort.RunOptions()
    monkeypatch.setitem(
        script.pack.strike.__globals__, "log", lambda *_: setattr(options, "terminate", True)
    )
    caller = program(session, kind)
    assert caller.attempt(caller.arrays(0), options=options) == plain[f"{name} 3"][0][-1]
    assert outcomes(session) == {"alpha": "running"}


def test_cancelling_ends_a_call_that_a_worker_would_never_finish():
    endless = graphs.parse(
        "g (bool go, float x) => (float y) { y = Loop(, go, x) <body = b (int64 i, bool c, float a)"
        " => (bool d, float e) { d = Identity(c) e = Neg(a) }> }"
    )
    session = uort.create_session(endless, prefer="cpu", isolate=True, quiet=True)
    options, x = ort.RunOptions(), np.array(1, "f")
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(native.Fail, match="terminate flag"):
        session.run(None, {"go": np.array(True), "x": x}, options)
    assert session.run(None, {"go": np.array(False), "x": x}) == [1]


@pytest.mark.parametrize("asked_by", ["program", "uort"])
def test_run_async_refuses_one_thread_only_if_the_program_chose_that(monkeypatch, asked_by):
    options, answers = ort.SessionOptions(), queue.Queue()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options.intra_op_num_threads = int(asked_by == "program")
    session = uort.create_session(graphs.relu(), options, prefer="cpu", quiet=True)
    arguments = None, {"x": np.float32([-1, 2])}, lambda y, *_: answers.put(y[0].tolist()), None
    if asked_by == "program":
        with pytest.raises(native.InvalidArgument, match="at least one thread"):
            session.run_async(*arguments)
    else:
        session.run_async(*arguments)
        assert answers.get(timeout=60) == [0, 2]


def test_a_session_may_be_dropped_while_its_own_thread_answers(script):
    env, answers = script.env(), queue.Queue()
    for seed in range(30):
        session = env.create_session(
            graphs.dense(), contract.options(), verify="always", quiet=True
        )
        session.run_async(None, graphs.rows(seed=seed), lambda *answer: answers.put(answer), None)
        del session
        assert answers.get(timeout=60)[2] == ""
    until(lambda: gc.collect() < 0 or not script.pack.alive)


def test_a_fault_of_uorts_own_is_not_held_against_the_provider(script, monkeypatch):
    script.say(alpha={"run": "wrong"})
    session = script.env().create_session(graphs.relu(), quiet=True)
    monkeypatch.setattr(admission, "judge", lambda *_, **__: 1 / 0)
    assert session.run(None, {"x": np.float32([-1, 2])})[0].tolist() == [0, 2]
    assert outcomes(session) == {"alpha": "running"}
    assert "A check could not be made: division by zero" in uort.explain(session).notes


@needs_openvino
@pytest.mark.parametrize("how", ["uort's choice", "checked", "background"])
def test_a_custom_operator_runs_once_for_each_call(how):
    pytest.importorskip("onnxruntime_extensions")
    code = """
        import sys, time, numpy as np, onnx.parser, onnxruntime as ort, uort
        from onnxruntime_extensions import PyCustomOpDef, get_library_path, onnx_op
        calls, floats = [], [PyCustomOpDef.dt_float]

        @onnx_op(op_type="Count", inputs=floats, outputs=floats)
        def count(x):
            calls.append(1)
            return x + np.float32(len(calls))

        model = onnx.parser.parse_model('''
            <ir_version: 9, opset_import: ["": 18, "ai.onnx.contrib": 1]>
            g (float[2] x) => (float[2] y) { r = Relu(x) y = ai.onnx.contrib.Count(r) }''')
        options = ort.SessionOptions()
        options.register_custom_ops_library(get_library_path())
        named = {} if sys.argv[1] == "uort's choice" else {"prefer": "openvino", "verify": "always"}
        background = sys.argv[1] == "background"
        model = model.SerializeToString()
        session = uort.create_session(model, options, background=background, **named)
        result = []
        for _ in range(3):
            result.append(float(session.run(None, {"x": np.float32([0, 1])})[0][0]))
            while uort.explain(session).pending:
                time.sleep(0.01)
        result.append(len(calls))
    """
    assert evaluate(code, how) == [1, 2, 3, 3]


@needs_openvino
def test_the_runtime_does_not_warn_of_nodes_on_the_cpu_provider(capfd, monkeypatch):
    monkeypatch.setenv("UORT_VERIFY", "0")
    model = graphs.parse("g (float[4, 4] x) => (float y) { m = MatMul(x, x) y = Det(m) }")
    session = ort.InferenceSession(model, providers=[OPENVINO, contract.CPU])
    assert len(uort.explain(session).nodes) == 2
    assert capfd.readouterr().err == ""
