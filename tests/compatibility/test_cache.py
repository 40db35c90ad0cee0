"""What the released UORT remembered or pickled still opens, and takes effect."""

import json
import pickle
import shutil

import numpy as np
import pytest

import uort
from tests.cli.support import report
from tests.support import graphs
from tests.support.sessions import OPENVINO, assert_matches_cpu, on_cpu

pytestmark = pytest.mark.wheels

# A search's winner depends on timing, so a second record is stored as a search would store it.
PROGRAM = """
import contextlib, dataclasses, io, json, pickle, sys
import numpy as np, onnxruntime, uort
from uort._cli.main import main
from uort._model import source
from uort._sessions import description, recipe, records

searched, stored, compiled = sys.argv[1:]
feed = {"x": np.random.default_rng(0).normal(size=(3, 64)).astype("f")}
search = uort.tune(searched, feed, budget=0.5)

signature = dataclasses.asdict(description.Signature.of(onnxruntime.InferenceSession(stored)))
variation = recipe.Variation(
    label="two streams", options={"num_streams": 2}, shapes=({"x": (3, 64)},),
    signature=signature, checked=True,
)
env = uort.Environment()
tuned = records.Tuned("OpenVINOExecutionProvider", variation)
records.save(env, source.identify(stored, env._store), tuned, search.to_dict())

uort.create_session(compiled, prefer="openvino", verify=True).run(None, feed)
predictor = uort.Predictor(compiled, outputs="y", keep="id", prefer="openvino", strict=True)
with contextlib.redirect_stdout(io.StringIO()) as listing:
    main(["cache", "--json"])
result = {
    "winner": [search.winner.provider, search.winner.label],
    "predictor": pickle.dumps(predictor).hex(),
    "items": json.loads(listing.getvalue())["items"],
}
"""


@pytest.fixture(scope="module")
def earlier(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    names = ("searched", "stored", "compiled")
    paths = {
        n: graphs.save(folder, graphs.dense(seed), f"{n}.onnx") for seed, n in enumerate(names)
    }
    paths["cache"] = folder / "cache"
    variables = {"UORT_CACHE_DIR": paths["cache"]}
    return paths | released.evaluate(PROGRAM, *(paths[name] for name in names), env=variables)


@pytest.fixture(autouse=True)
def _its_cache(earlier, cache_dir):
    shutil.copytree(earlier["cache"], cache_dir)


def test_every_record_is_still_listed(earlier, capfd):
    def summary(items):
        return sorted((item["kind"], item["model"], item["provider"]) for item in items)

    assert {"probes", "verdicts", "tuning", "compiled"} <= {i["kind"] for i in earlier["items"]}
    assert summary(report(capfd, "cache")["items"]) == summary(earlier["items"])


def test_the_winner_of_a_search_is_used(earlier):
    session = uort.create_session(earlier["searched"])
    explanation = uort.explain(session)
    assert [explanation.provider, explanation.tuned] == earlier["winner"]
    assert_matches_cpu(session, earlier["searched"], graphs.rows())


def test_a_records_options_and_shapes_take_effect(earlier):
    session = uort.create_session(earlier["stored"])
    options = session.get_provider_options()[OPENVINO]
    assert json.loads(options["load_config"])["CPU"]["NUM_STREAMS"] == "2"
    assert (options["reshape_input"], uort.explain(session).tuned) == ("x[3,64]", "two streams")
    for count in (3, 5):
        assert_matches_cpu(session, earlier["stored"], graphs.rows(count))


def test_a_compiled_model_is_loaded(earlier):
    session = uort.create_session(earlier["compiled"], prefer="openvino")
    assert uort.explain(session).from_cache
    assert_matches_cpu(session, earlier["compiled"], graphs.rows())


def test_a_pickled_predictor_runs_with_its_arguments(earlier):
    predictor, feed = pickle.loads(bytes.fromhex(earlier["predictor"])), graphs.rows()
    result = predictor({**feed, "id": [7, 8, 9]})
    assert (list(result), result["id"]) == (["id", "y"], [7, 8, 9])
    np.testing.assert_allclose(result["y"], on_cpu(earlier["compiled"], feed)[0], atol=1e-5)
    assert uort.explain(predictor.session).provider == OPENVINO
