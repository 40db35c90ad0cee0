"""`uort.Predictor` on a real local Ray. Run by `nox -s ray`."""

import os
import socket

import numpy as np
import pytest

import uort
from tests.shipping import support

pytestmark = [pytest.mark.ray, pytest.mark.slow]

X = np.random.default_rng(2).normal(size=(48, 8, 16, 16)).astype("f")


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """Ray listens on every interface and looks for cloud hosts, so it gets only loopback."""
    if os.name != "posix" or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray is started only in a network namespace that has just loopback")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("UORT_CACHE_DIR", str(tmp_path_factory.mktemp("ray-cache")))
        ray = pytest.importorskip("ray")
        # Ray takes the GPUs on trust, which is enough to see how it hands them out.
        ray.init(
            "local", num_cpus=2, num_gpus=2, include_dashboard=False, object_store_memory=2**28
        )
        yield ray
        ray.shutdown()


@pytest.mark.parametrize("actors", [False, True])
def test_map_batches_matches_the_cpu_provider(ray, actors):
    rows = ray.data.from_items([{"id": i, "x": x} for i, x in enumerate(X)], override_num_blocks=4)
    model, options = support.convolution(), {"keep": "id", "prefer": "openvino", "strict": True}
    if actors:
        results = rows.map_batches(
            uort.Predictor,
            fn_constructor_args=[model],
            fn_constructor_kwargs=options,
            compute=ray.data.ActorPoolStrategy(size=2),
            batch_size=8,
            num_cpus=1,
        )
    else:
        results = rows.map_batches(uort.Predictor(model, **options), batch_size=8)
    ys = [row["y"] for row in sorted(results.take_all(), key=lambda row: row["id"])]
    np.testing.assert_allclose(np.stack(ys), support.on_cpu(X), atol=1e-4)


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_task_keeps_to_what_it_was_given(ray, gpus):
    @ray.remote(num_cpus=1, num_gpus=gpus)
    def describe(predictor):
        threads = predictor.session._sess.session_options.intra_op_num_threads
        return threads, os.environ["CUDA_VISIBLE_DEVICES"], list(map(str, ray.get_gpu_ids()))

    predictor = uort.Predictor(support.convolution(), prefer="cpu")
    threads, visible, given = ray.get(describe.remote(predictor))
    assert threads == (1 if os.cpu_count() > 1 else 0)
    assert [visible] == (given or ["-1"])
