import random

import numpy as np
import onnxruntime
import psutil
import pytest

import uort
from tests.cli.support import report
from tests.cli.support import uort as command
from tests.support import graphs
from tests.support.scripted import ALPHA
from tests.support.sessions import CPU, OPENVINO, needs_openvino
from uort._backends import serialization
from uort._backends.backend import Call
from uort._backends.options import Options
from uort._host import resources
from uort._packs.contract import Candidate, Workload
from uort._sessions.api import backends_of
from uort._tuning import api, changes
from uort._tuning.job import Goal
from uort._tuning.served import ServedTrial
from uort._verify import timing


@needs_openvino
def test_a_crash_or_a_hang_rejects_only_that_candidate(faulty):
    before = set(psutil.Process().children())
    result = uort.tune(graphs.dense(), graphs.rows(), env=faulty(time_limit=3), budget=120)
    reasons = {row.label: row.reason for row in result.rows if row.provider == OPENVINO}
    assert "worker process" in reasons["crash"]
    assert "time limit" in reasons["hang"]
    assert (reasons["defaults"], result.winner.reason) == ("", "")
    assert set(psutil.Process().children()) <= before


@needs_openvino
def test_a_set_up_that_is_wrong_on_any_sample_is_rejected():
    samples = [{"x": np.ones(3, "f")}, graphs.WRONG_FEED]
    result = uort.tune(graphs.wrong_on_openvino(), samples, budget=8)
    (openvino,) = (row for row in result.rows if row.provider == OPENVINO)
    assert "where the CPU provider has" in openvino.reason
    assert result.winner.provider == CPU


def test_the_command_shows_a_table_and_writes_a_versioned_record(capfd, tmp_path):
    arguments = ["tune", graphs.save(tmp_path, graphs.dense()), "--budget", "1", "-p", "cpu"]
    shown = command(capfd, *arguments, "--shape", "N=1", "--shape", "N=2")
    assert all(word in shown.out for word in ("CPU: defaults", "1.00x", "Memory", "Chose"))
    assert f"trying {CPU}" in shown.err
    found = report(capfd, *arguments)
    with open(found["record"]) as record:
        assert '"format": 1' in record.read()


@pytest.mark.parametrize(
    ("inputs", "arguments", "cause"),
    [
        ({"z": np.ones(1)}, {}, "no input 'z'"),
        ([], {}, "1 to 1024 samples"),
        (np.ones(3), {}, "must be a dict"),
        (graphs.rows(), {"budget": float("nan")}, "budget must be a positive number"),
        (graphs.rows(), {"tolerance": -1}, "tolerance must be a positive number"),
        (graphs.rows(), {"metric": "l2"}, "a metric needs a tolerance"),
        (graphs.rows(), {"tolerance": 1, "metric": "l1"}, "no metric 'l1'"),
        (graphs.rows(), {"tolerance": 1, "metric": {"z": "l2"}}, "no output 'z'"),
        (graphs.rows(), {"callers": 0}, "callers must be 1 to"),
    ],
)
def test_the_callers_mistakes(inputs, arguments, cause):
    with pytest.raises(uort.UsageError, match=cause):
        uort.tune(graphs.dense(), inputs, **arguments)


@pytest.mark.parametrize(("gain", "least", "most"), [(1.0, 0, 10), (1.1, 95, 100), (0.9, 0, 0)])
def test_noise_seldom_wins_a_timing_and_a_real_gain_nearly_always(gain, least, most):
    rng = random.Random(0)

    def timer(seconds):
        return lambda: seconds * rng.lognormvariate(0, 0.03)

    won = sum(
        timing.wins(timing.race(timer(gain), timer(1), timing.CHALLENGE, lambda _: False))
        for _ in range(100)
    )
    assert least <= won <= most


def test_changes_combine_and_a_later_one_replaces_its_rival():
    kept = ()
    for label, name, value in [("a", "A", 1), ("b", "B", 1), ("c", "A", 2)]:
        kept = changes.plus(
            kept, Candidate(label=label, options={"config": {"CPU": {name: value}}})
        )
    record = changes.combined(OPENVINO, kept, (), None)
    assert (record.label, record.options) == ("b, c", {"config": {"CPU": {"A": 2, "B": 1}}})


@pytest.mark.parametrize(("noise", "label"), [(0.005, "float16"), (0.02, "defaults")])
def test_reduced_precision_wins_only_within_the_tolerance(script, noise, label):
    script.say(float16={"noise": noise, "seconds": 0.1})
    env, arguments = script.env(workers=True), {"tolerance": 0.01, "providers": "alpha"}
    result = uort.tune(graphs.dense(), graphs.rows(), env=env, budget=600, **arguments)
    (reduced,) = (row for row in result.rows if row.label == "float16")
    assert (result.winner.label, reduced.error) == (label, pytest.approx(noise, rel=0.01))
    assert ("over the tolerance of 0.01" in reduced.reason) == (label == "defaults")
    assert set(script.events("compile")) == {"alpha 0"}  # Never two copies on the GPU.
    found = uort.explain(env.create_session(graphs.dense(), quiet=True))
    assert (found.tuned, found.check) == (label, "right")
    other = onnxruntime.SessionOptions()
    other.enable_mem_pattern = False
    assert uort.explain(env.create_session(graphs.dense(), other, quiet=True)).check == "pending"


def tuned(script, **arguments):
    env = script.env(workers=True)
    return uort.tune(graphs.dense(), graphs.rows(), env=env, budget=600, **arguments)


def test_a_provider_whose_first_timing_was_unlucky_still_wins(script):
    script.say(alpha={"seconds": 0.77}, first={"alpha": 1.4})
    winner = tuned(script, providers="alpha").winner
    assert (winner.provider, winner.speedup) == (ALPHA, pytest.approx(1 / 0.77))


@pytest.mark.parametrize(("seconds", "turns"), [(0.51, 2), (0.6, 1)])
def test_a_major_change_that_ties_gets_a_second_turn(script, seconds, turns):
    script.say(float16={"seconds": seconds})
    backends, steps = backends_of(script.env(workers=True)), []
    goal, options = Goal(tolerance=0.01), Options.of(None)
    job = api.job_for(graphs.dense(), lambda _: graphs.rows(), goal, options, backends)
    result = api.run(job, 600, "alpha", steps.append)
    assert steps.count(f"{ALPHA} (float16)") == turns
    assert [row.label for row in result.rows].count("float16") == 1


@pytest.mark.skipif(resources.usable_cpus() < 2, reason="there is only one thread count")
def test_a_busy_machine_warns_and_its_thread_count_is_not_stored(script):
    script.say(busy=True, **{"threads=1": {"seconds": 0.5}})
    with pytest.warns(RuntimeWarning, match="busy"):
        result = tuned(script, providers="cpu")
    (one,) = (row for row in result.rows if row.label == "1 thread")
    assert (result.winner.label, one.speedup, "busy" in one.reason) == ("defaults", 2, True)


@needs_openvino
def test_what_the_hardware_rules_out_is_not_proposed():
    from uort_pack_openvino import candidates

    def labels(**facts):
        workload = Workload(shapes=(), dynamic=False, reduced_precision=False, **facts)
        return {idea.label for idea in candidates.propose(workload, [])}

    assert not {"1 thread", "4 streams"} & labels(cpus=1, callers=4)
    assert {"4 streams", "2 streams"} <= labels(cpus=8, callers=4)
    threaded = psutil.cpu_count() > psutil.cpu_count(logical=False)
    assert ("hyper-threading" in labels(cpus=8)) == threaded


def test_tuning_for_callers_shows_latencies_and_the_record_says_so(capfd, tmp_path):
    model = graphs.save(tmp_path, graphs.dense())
    shown = command(capfd, "tune", model, "--callers=4", "--budget=2", "-p", "cpu").out
    assert all(word in shown for word in ("Median", "95%", "calls a second from 4 callers"))
    assert uort.explain(uort.create_session(model, quiet=True)).tuned.endswith("for 4 callers")


def test_a_winner_is_not_stored_while_a_device_that_might_have_won_is_full(script):
    script.say(alpha={"compile": "memory"})
    env = script.env(workers=True)
    result = uort.tune(graphs.dense(), graphs.rows(), providers="alpha", env=env, budget=60)
    assert result.record is None
    assert any("Nothing is stored, since Alpha" in note for note in result.notes)


def test_a_short_retune_keeps_the_better_record_and_says_what_it_left_out(script):
    script.say(float16={"seconds": 0.1})
    goal = {"tolerance": 0.01, "providers": "alpha"}
    assert tuned(script, **goal).winner.label == "float16"
    env = script.env(workers=True)
    again = uort.tune(graphs.dense(), graphs.rows(), env=env, budget=1e-3, **goal)
    assert (again.winner.label, again.winner.speedup) == ("float16", pytest.approx(10))
    assert any("budget ran out: Alpha: defaults" in note for note in again.notes)
    assert uort.explain(env.create_session(graphs.dense(), quiet=True)).tuned == "float16"
    script.say(float16={"seconds": 0.9})
    assert tuned(script, **goal).winner.label == "defaults"


def test_a_row_that_leads_within_noise_stands_below_the_winner_with_that_reason(script):
    script.say(alpha={"seconds": 0.99})
    result = tuned(script, providers="alpha")
    (alpha,) = (row for row in result.rows if row.provider == ALPHA)
    assert (result.rows[0], result.winner.provider) == (result.winner, CPU)
    assert "within noise" in alpha.reason


@needs_openvino
def test_a_set_up_is_timed_with_its_guard():
    backends = backends_of(None)
    job = api.job_for(graphs.doubled(), lambda _: {"x": np.arange(3)}, Goal(), Options(), backends)
    trial, guarded = ServedTrial(), []
    trial.start(backends.registry.importable_packs(), str(backends.store.folder), False)
    trial.open(
        serialization.pack_spec(job.base._replace(provider=OPENVINO), job.base.model.original)
    )
    assert trial._guard({"x": np.array([2**40])})
    trial._guard = guarded.append
    trial.time(serialization.pack_call(Call(None, job.samples.feeds[0])), 0)
    assert guarded
