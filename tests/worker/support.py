"""Values that can be sent, and ways to watch processes."""

import os
import struct
import time

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX processes and signals")
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

_text = st.text(st.characters(exclude_categories=()), max_size=8)  # Lone surrogates too.
_shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
_dtypes = st.one_of(
    npst.boolean_dtypes(),
    npst.integer_dtypes(),
    npst.unsigned_integer_dtypes(),
    npst.floating_dtypes(),
    npst.byte_string_dtypes(),
    npst.unicode_string_dtypes(),
)
_LAYOUTS = (
    lambda array: array,
    lambda array: array.T,
    lambda array: np.flip(array) if array.ndim else array,
    lambda array: array[..., ::2] if array.ndim else array,
    lambda array: np.broadcast_to(array, (2, *array.shape)),
)
_arrays = st.builds(
    lambda array, layout: layout(array),
    npst.arrays(_dtypes, _shapes) | npst.arrays(object, _shapes, elements=_text),
    st.sampled_from(_LAYOUTS),
)
_scalars = st.one_of(npst.integer_dtypes(), npst.floating_dtypes()).flatmap(npst.from_dtype)
values = st.recursive(
    st.one_of(
        _arrays,
        _scalars,
        st.none() | st.booleans() | st.integers() | st.floats() | _text | st.binary(),
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(_text | st.integers(), inner, max_size=3),
    ),
    max_leaves=5,
)


def exactly(value):
    """A form of a value that is equal only for the same types, order and bits."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", value.shape, exactly(value.ravel().tolist())
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        return type(value), array.dtype, array.shape, array.tobytes()
    if isinstance(value, dict):
        return dict, exactly(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), struct.pack("d", value) if isinstance(value, float) else value


def eventually(condition, seconds=30):
    """Whether the condition comes true in time."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def gone(pid):
    """Whether a process has ended. An orphan can stay a zombie, where nothing reaps those."""
    try:
        process = psutil.Process(pid)
        return os.name != "nt" and process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def output_of(process):
    """What a program printed, once it has exited cleanly."""
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, ""), errors
    return output.splitlines()
