"""The C++ scan of a call's inputs. It loads no provider, so that the sanitizers can run it."""

from math import inf

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from uort._guards import extents

ENDS = st.sampled_from([-inf, -1e300, -(2.0**40), -1.5, 0.0, 0.1, 3.0, 255.0, 2.0**40, 1e300, inf])


def swapped(values):
    return values.astype(values.dtype.newbyteorder())


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    arrays.arrays(
        st.sampled_from(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    st.tuples(ENDS, ENDS, *[st.booleans()] * 3, st.sampled_from([None, None, (), (1,), (2, 1)])),
    st.sampled_from([np.asarray, np.transpose, swapped, unaligned]),
)
def test_the_native_scan_agrees_with_numpy(values, fields, layout):
    feed, box = {"x": layout(values)}, (extents.Extent("x", *fields),)
    assert extents.within(feed, box) == extents.within_by_numpy(feed, box)
