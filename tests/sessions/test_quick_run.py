"""Leaving out upstream's checks in Python changes no answer and no error."""

import types

import numpy as np
import onnxruntime
import pytest

from tests.support import graphs
from uort._upstream import sessions

MODEL = "g (float[2] x, float[2] unused) => (float[2] y, float[2] z) { y = Neg(x) z = Abs(x) }"
X = np.array([1, -2], "f")


@pytest.fixture
def session():
    return sessions.stock_class()(graphs.parse(MODEL), providers=["CPUExecutionProvider"])


def outcome(run, *call):
    try:
        return [output.tolist() for output in run(*call, None)]
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("names", [None, [], ["z"], ["other"], "y"])
@pytest.mark.parametrize(
    "feed",
    [
        {"x": X, "unused": X},
        {"x": X},
        {"x": X, "other": X},
        {"x": X, "unused": X, "other": X},
        {"x": X.astype("d"), "unused": X},
        {"x": [1, -2], "unused": None},
        {"x": onnxruntime.OrtValue.ortvalue_from_numpy(X), "unused": X},
        types.MappingProxyType({"x": X, "unused": X}),
        [X, X],
    ],
)
def test_a_call_ends_as_it_does_upstream(session, names, feed):
    assert outcome(sessions.quick_run(session), names, feed) == outcome(session.run, names, feed)


def test_this_release_has_its_checks_left_out(session):
    session._validate_input = None
    assert outcome(sessions.quick_run(session), ["y"], {"x": X, "unused": X}) == [[-1, 2]]


def test_a_run_that_does_something_unknown_is_kept(session):
    def run(self, output_names, feed, run_options):
        self._validate_something_new(feed)
        return self._sess.run(output_names, feed, run_options)

    session.run = types.MethodType(run, session)
    assert sessions.quick_run(session) == session.run
