import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import uort
from uort._verify import metrics

SCORES = np.array([[3, 4, 0], [0, 1, 2]], "f")
each_metric = pytest.mark.parametrize("metric", metrics.NAMES)


def size(metric, got, want):
    (error,) = metrics.errors(metrics.accuracy(1, metric, None), ["y"], [got], [want])
    return error.size


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("max", 1 / 4), ("l2", math.sqrt(2 / 30)), ("cosine", 1 - 24 / 25), ("top1", 1 / 2)],
)
def test_each_metric_by_hand(metric, expected):
    assert size(metric, np.array([[4, 3, 0], [0, 1, 2]], "f"), SCORES) == pytest.approx(expected)


def test_a_cosine_is_of_the_worst_item_however_small_it_is():
    want = np.array([[1000, 0], [1e-3, 0]], "f")
    assert size("cosine", np.array([[1000, 0], [0, 1e-3]], "f"), want) == 1


@pytest.mark.parametrize("metric", ["cosine", "top1"])
def test_a_single_score_has_no_direction_and_no_rival_so_its_size_counts(metric):
    assert size(metric, np.array([[0.2]], "f"), np.array([[0.8]], "f")) == pytest.approx(0.75)


def test_a_mask_does_not_hide_the_other_values():
    want, got = (np.array([[*row, np.finfo("f").min]], "f") for row in ([1, 0], [0, 1]))
    assert (size("cosine", got, want), size("max", got, want)) == (1, 1)


@each_metric
@pytest.mark.parametrize("kind", [np.int64, np.uint8, object])
def test_labels_are_never_magnitudes(metric, kind):
    want, got = np.array([200, 201, 202, 203]), np.array([200, 201, 202, 204])
    got, want = (x.astype(str if kind is object else kind).astype(kind) for x in (got, want))
    assert size(metric, got, want) == (0.25 if metric == "top1" else math.inf)


@each_metric
@pytest.mark.parametrize("got", [SCORES[:1], SCORES * np.nan, SCORES.astype("d")])
def test_another_shape_or_type_or_a_nan_is_within_no_tolerance(metric, got):
    assert size(metric, got, SCORES) == math.inf


@pytest.mark.parametrize("kind", ["f2", "f4"])
def test_a_stated_bound_is_not_widened_for_rounding(kind):
    want = np.ones(4, kind)
    assert size("max", want + np.finfo(kind).eps, want) == np.finfo(kind).eps


pairs = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4).flatmap(
    lambda shape: st.tuples(
        *[arrays.arrays("f", shape, elements=st.integers(-1000, 1000).map(float))] * 2
    )
)


@each_metric
@given(pair=pairs)
def test_an_error_is_zero_for_equals_and_ignores_the_unit(metric, pair):
    got, want = pair
    assert size(metric, want, want) == 0
    assert 0 <= size(metric, got, want) < math.inf
    if want.any() and metric != "kl":  # Logits have no unit.
        scaled = (np.asarray(x * np.float32(4)) for x in pair)
        assert size(metric, *scaled) == pytest.approx(size(metric, got, want))


def test_each_output_has_its_own_metric_and_the_rest_have_max():
    within = metrics.accuracy(0.1, {"a": "cosine", "b": lambda want, got: 7}, ["a", "b", "c"])
    found = metrics.errors(within, ["a", "b", "c"], [SCORES * 2] * 3, [SCORES] * 3)
    assert [error.size for error in found] == pytest.approx([0, 7, 1])


def test_a_function_gets_the_wanted_outputs_first_and_its_failure_is_the_callers():
    assert size(lambda want, got: got[0].sum() - want[0].sum(), SCORES + 1, SCORES) == 6
    assert size(lambda want, got: math.nan, SCORES, SCORES) == math.inf
    with pytest.raises(uort.UsageError, match="function raised ZeroDivisionError"):
        size(lambda want, got: 1 / 0, SCORES, SCORES)


def test_a_divergence_by_hand_is_the_mean_over_the_rows():
    want, got = np.log([[0.5, 0.5], [0.9, 0.1]]), np.log([[0.25, 0.75], [0.9, 0.1]])
    assert size("kl", got, want) == pytest.approx((0.5 * math.log(2) + 0.5 * math.log(2 / 3)) / 2)


@given(arrays.arrays("d", (3, 5), elements=st.floats(-50, 50)), st.floats(-1000, 1000))
def test_a_shift_of_all_logits_and_a_shared_mask_are_no_divergence(logits, shift):
    logits[:, 0] = -np.inf
    assert size("kl", logits + shift, logits) < 1e-9


@pytest.mark.parametrize("metric", ["kl", {"logits": "kl"}])
def test_beside_logits_a_kv_cache_need_only_be_roughly_right(metric):
    cache, within = np.ones((1, 2, 3, 4), "f"), metrics.accuracy(0.01, metric, None)

    def worst(factor):
        found = metrics.errors(within, ["logits", "key"], [SCORES, cache * factor], [SCORES, cache])
        return max(error.size for error in found)

    assert (worst(1.2), worst(3), worst(np.nan)) == (0, math.inf, math.inf)
