"""Which classes a classifier takes for which."""

from typing import Any

import numpy as np

from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.errors import InputError, whole_number


def confusion_matrix(labels: Any, predictions: Any, num_classes: int) -> np.ndarray:
    """Counts (num_classes, num_classes): a row for each true class, a column for each predicted.

    >>> confusion_matrix([0, 0, 1], [0, 1, 1], 2).tolist()
    [[1, 1], [0, 1]]
    """
    size = whole_number("num_classes", num_classes)
    rows, columns = as_ids(labels, size, "labels"), as_ids(predictions, size, "predictions")
    if rows.shape != columns.shape:
        raise InputError(f"labels has the shape {rows.shape}, but predictions {columns.shape}.")
    cells = (rows * size + columns).astype(int).ravel()
    return np.bincount(cells, minlength=size * size).reshape(size, size)
