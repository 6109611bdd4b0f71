import numpy as np
import pytest

from d2lib.runtime.engine.gluon_internals import from_numpy


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_from_numpy_copies_any_layout(dtype, ctx):
    values = np.arange(12).reshape(3, 4)
    for view in values, values.T, values[::2, ::-1], np.broadcast_to(values[0], (2, 4)), values > 4:
        array, expected = from_numpy(view, ctx, dtype), view.tolist()
        assert (array.asnumpy().tolist(), array.dtype, array.context) == (
            expected,
            np.dtype(dtype),
            ctx,
        )
