"""Features and labels for linear regression."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.downloads import fetch
from d2lib.data.files import Source
from d2lib.data.shipped.sunspots import load_sunspots
from d2lib.runtime.errors import InputError

MONTHS = 12  # how many earlier months are the features of "sunspots"


def get_data_ch7(
    source: Source = "airfoil",
    *,
    ctx: mx.Context | None = None,
    columns: Sequence[int | str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[NDArray, NDArray]:
    """Features (N, F) and labels (N,), each column with mean 0 and variance 1.

    Args:
        source: "airfoil" (downloaded: five measurements of a wing, and its noise), "sunspots"
            (offline: twelve months, oldest first, and the next), or the path of a table whose
            last column is the label. A constant column becomes zeros, and a row with a gap is
            left out with a warning.
        ctx: Where the arrays go. The other arguments are those of `read_table`.

    >>> features, labels = get_data_ch7("sunspots")
    >>> features.shape, labels.shape
    ((3108, 12), (3108,))
    """
    if source == "sunspots":
        values = np.lib.stride_tricks.sliding_window_view(load_sunspots(), MONTHS + 1)
    else:
        path = fetch("airfoil") if source == "airfoil" else source
        if not Path(path).expanduser().exists():
            raise InputError(f"There is no file {path}. The named tables are airfoil and sunspots.")
        values = _complete_rows(path, columns, header, decimal, encoding)
    if min(values.shape) < 2:
        raise InputError(
            f"{source} has {values.shape[0]} row(s) and {values.shape[1]} column(s). Regression "
            "needs two of each: the features, and then the label."
        )
    data = _standardize(nd.array(values, ctx, dtype="float64")).astype("float32")
    return data[:, :-1], data[:, -1]


def _complete_rows(
    path: Source, columns: Any, header: Any, decimal: Any, encoding: Any
) -> np.ndarray:
    from d2lib.data.tables import loading, separators, sheets  # only now: pandas is slow to load

    sheet = sheets.read_sheet(path, header, decimal, encoding, several=True)
    rows = sheet.numbers(loading.number_columns(sheet, columns), decimal)
    for i in rows.columns[rows.isna().all()]:
        raise InputError(f"{path}: the column {sheet.names[i]!r} is empty. Choose with columns=.")
    separators.leave_out(path, rows.index[rows.isna().any(axis=1)], "a value is missing")
    return rows.dropna().to_numpy()


def _standardize(data: NDArray) -> NDArray:
    # Without this shift, rounding in the mean of a constant column would be scaled up to +-1.
    data = data - data[:1]
    data = data - data.mean(axis=0, keepdims=True)
    spread = data.square().mean(axis=0, keepdims=True).sqrt()
    return data / (spread + (spread == 0))
