import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from uort._model.facts import Facts
from uort._verify import compare, judgement
from uort._verify.tolerance import Tolerance

FLOAT32 = Tolerance.of("float32", 100)
seeded = settings(derandomize=True, deadline=None, max_examples=100)
shapes = arrays.array_shapes(min_dims=0, min_side=0)
dtypes = st.sampled_from(["f2", "f4", "f8", "i1", "i8", "u8", "?", "U3"])


def differs(got, want, within=FLOAT32):
    return bool(compare.differences([got], [want], within))


def judge(function, got, feed, **facts):
    return judgement.judge(
        [got],
        [function(feed)],
        feed,
        names=["y"],
        facts=Facts(nodes=10, **facts),
        within=FLOAT32,
        reference=lambda other: [function(other)],
    ).result


@seeded
@given(arrays.arrays(dtypes, shapes))
def test_any_array_equals_itself(array):
    assert not differs(array.copy(), array)


@seeded
@given(st.integers(0, 2**32), st.integers(-3, 8))
def test_rounding_passes_and_one_bad_element_does_not(seed, exponent):
    rng = np.random.default_rng(seed)
    want = (rng.normal(size=500) * 10.0**exponent).astype("f")
    got = want + (rng.normal(size=500) * 10.0**exponent * 1e-5).astype("f")
    assert not differs(got, want)
    got[rng.integers(500)] += 0.05 * np.abs(want).max()
    assert differs(got, want)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([1]), np.float32([np.nan])),
        (np.float32([np.inf]), np.float32([-np.inf])),
        (np.float32([3e38]), np.float32([np.inf])),
        (np.float32([-3e38, 1.5]), np.float32([-3e38, 1])),
        (np.float32([[1]]), np.float32([1])),
        (np.int32([1]), np.int64([1])),
        (np.int64([2**62 + 1]), np.int64([2**62])),
        (np.array(["a"], object), np.array(["b"], object)),
        ([np.ones(1)], [np.ones(1), np.ones(1)]),
        ([{"a": 0.5}], [{"a": 0.7}]),
        ([{"a": 0.5}], [{"b": 0.5}]),
        (None, np.ones(1)),
    ],
)
def test_what_is_wrong(got, want):
    assert differs(got, want)


def test_outputs_near_zero_and_tf32_raise_no_alarm():
    assert not differs(np.float32([3e-8, 0]), np.float32([0, -1e-8]))
    want = np.random.default_rng(0).normal(size=1000).astype("f")
    assert differs(want * np.float32(1.005), want)
    assert not differs(want * np.float32(1.005), want, Tolerance.of("tf32", 100))


def test_a_near_tie_is_unclear_and_a_clear_miss_is_wrong():
    def winner(feed):
        return np.asarray(feed["x"].argmax())

    assert (
        judge(winner, np.array(1), {"x": np.float32([1.0000001, 1, 0])}, selects=True) == "unclear"
    )
    assert judge(winner, np.array(1), {"x": np.float32([1.1, 1, 0])}) == "wrong"
    assert judge(winner, np.array(1), {"x": np.int64([5, 4])}, selects=True) == "unclear"
    assert judge(winner, np.array(1), {"x": np.int64([5, 4])}) == "wrong"


def test_cancellation_is_unclear():
    feed = {"a": np.full(20, 1000.001, "f"), "b": np.full(20, 1000, "f")}
    noisy = feed["a"] - feed["b"] + np.float32(1e-4)
    assert judge(lambda f: f["a"] - f["b"], noisy, feed) == "unclear"
    assert judge(lambda f: f["a"] - f["b"], noisy + 1, feed) == "wrong"


def test_noise_excuses_only_an_error_of_its_own_size():
    feed = {"a": np.full(20, 20000.5, "f"), "b": np.full(20, 20000, "f")}

    def gap(feed):  # Nudges move it by about 0.07.
        return feed["a"] - feed["b"]

    assert judge(gap, gap(feed) + np.float32(0.04), feed) == "unclear"
    assert judge(gap, gap(feed) + np.float32(0.58), feed) == "wrong"


@pytest.mark.parametrize("dtype", ["f", "i8"])
def test_one_near_tie_does_not_excuse_every_index(dtype):
    x = np.tile(np.float32([3, 1, 0]), (200, 1))
    x[0] = [1.0000001, 1, 0]
    feed, one_off = {"x": x.astype(dtype)}, np.eye(200, dtype="i8")[0]

    def winners(feed):
        return feed["x"].argmax(-1)

    assert judge(winners, one_off, feed, selects=True) == "unclear"
    assert judge(winners, np.ones(200, "i8"), feed, selects=True) == "wrong"


def test_comparing_a_large_output_takes_little_memory():
    want = np.random.default_rng(0).random(2**23, "f")
    got = want.copy()
    got[-1] = 5
    tracemalloc.start()
    (found,) = compare.differences([got], [want], FLOAT32)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found.what[:6], peak < want.nbytes / 10) == ("has 5 ", True)
