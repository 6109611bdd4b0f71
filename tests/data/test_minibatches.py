import numpy as np
import pytest
from mxnet import nd

import d2lib


@pytest.mark.parametrize("width", [1, 9000, 40_000])
def test_minibatches_deal_every_example_once_however_many_are_taken_at_a_time(width):
    y = nd.arange(23)
    batches = list(d2lib.Minibatches(y.reshape(-1, 1).tile((1, width)), y, 5, shuffle=True))
    assert [len(y) for _, y in batches] == [5, 5, 5, 5, 3]
    assert all((X[:, -1] == y).min() for X, y in batches)
    assert sorted(np.concatenate([y.asnumpy() for _, y in batches])) == list(range(23))
