"""Handwritten digits of 8 by 8 pixels, small enough to ship.

They are the test part of *Optical Recognition of Handwritten Digits* by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, 1998, CC BY 4.0), in scikit-learn's copy.
"""

from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

FILE = Path(__file__).with_name("digits.csv.gz")
NUM_HELD_OUT = 360

Examples = tuple[NDArray, NDArray]


def load_digits(*, ctx: mx.Context | None = None) -> tuple[Examples, Examples]:
    """(images, labels) to train on, and (images, labels) held out.

    Images are (N, 8, 8), from 0 (paper) to 1 (ink). The split is random and always the same, so
    the 13 writers appear on both sides of it.

    >>> (X, y), (X_test, y_test) = load_digits()
    >>> X.shape, y_test.shape
    ((1437, 8, 8), (360,))
    """
    table = np.loadtxt(FILE, delimiter=",", dtype="float32")
    # RandomState, unlike NumPy's newer generators, promises the same numbers in every version.
    table = table[np.random.RandomState(0).permutation(len(table))]
    train, test = (
        (nd.array(rows[:, :64].reshape(-1, 8, 8) / 16, ctx), nd.array(rows[:, 64], ctx))
        for rows in (table[NUM_HELD_OUT:], table[:NUM_HELD_OUT])
    )
    return train, test
