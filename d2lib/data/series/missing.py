"""The codes that loggers and statistics offices write for a missing value, such as -999."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from d2lib.data.tables.sheets import Sheet
from d2lib.runtime.console import warn

USUAL_CODE = re.compile(r"-9{2,}(\.9+)?|9{3,}(\.9+)?|-32768|32767|65535|-1")


def without_codes(
    sheet: Sheet, values: pd.DataFrame, missing: Sequence[str | float] | None
) -> pd.DataFrame:
    """`values` with NaN for the `missing` codes. Without any, the usual ones are looked for."""
    if missing is not None:
        codes = pd.to_numeric(pd.Series(list(map(str, missing)), dtype=object), errors="coerce")
        return values.mask(values.isin(list(codes)))
    values = values.copy()
    for i in values:
        if codes := _codes_in(values[i].dropna().to_numpy()):
            is_code = values[i].isin(codes)
            values[i] = values[i].mask(is_code)
            warn(
                f"{sheet.path}: took {' and '.join(f'{code:g}' for code in codes)} in "
                f"{sheet.names[i]!r} as a code for a missing value, {is_code.sum():,} time(s). If "
                "it is data, name the real code with --missing or missing=, as in --missing NA."
            )
    return values


def _codes_in(column: np.ndarray) -> list[float]:
    """Those of the usual codes that lie far outside all the other values."""
    different = np.unique(column)
    ends = {*different[:2], *different[-2:]}
    usual = sorted(value for value in ends if USUAL_CODE.fullmatch(f"{value:.10g}"))
    others = np.setdiff1d(different, usual)
    if len(others) < 2:
        return []
    low, high, width = others[0], others[-1], np.ptp(others)

    def is_far(code: float) -> bool:
        if code < 0 <= low:  # the only negative value. -1 could be a real one, next to 0
            return code < -1 or low - code > width
        return code != -1 and max(low - code, code - high) > 3 * width

    return list(filter(is_far, usual))
