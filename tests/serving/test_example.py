import json
import os
import urllib.error

import numpy as np
import pytest

from tests.support import models, service
from tests.support.sessions import on_cpu

pytestmark = pytest.mark.skipif(os.name != "posix", reason="gunicorn needs fork")


def test_every_worker_starts_on_the_prepared_provider_with_nothing_left_to_do(tmp_path):
    model = models.model("magika")
    service.prepare(tmp_path, model, models.file_bytes())
    feed = models.file_bytes(seed=1)
    with service.running(tmp_path) as (request, records):
        body = json.dumps({"bytes": feed["bytes"].tolist()}).encode()
        (answer,) = json.loads(request("/predict", body)).values()
        metrics = request("/metrics")
        with pytest.raises(urllib.error.HTTPError, match="422"):
            request("/predict", b'{"bytes": [[1, 2]]}')
    np.testing.assert_allclose(answer, on_cpu(model, feed)[0], atol=1e-4)
    started = {
        record["worker"]: record["explanation"] for record in records if record["explanation"]
    }
    (provider,) = {found["provider"] for found in started.values()}
    assert len(started) == service.WORKERS
    assert all(found["check"] != "pending" for found in started.values())
    assert f'provider="{provider}"}} 0\nuort_diverted_calls_total' in metrics
