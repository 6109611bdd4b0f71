"""The sunspot series that ships with d2lib."""

from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("sunspots.csv")


def load_sunspots() -> np.ndarray:
    """Monthly mean sunspot numbers from January 1749 to December 2008: (3120,), float32.

    They come from NOAA's National Geophysical Data Center, by way of statsmodels, which gives
    them as public domain.

    >>> load_sunspots()[:3]
    array([58. , 62.6, 70. ], dtype=float32)
    """
    years = np.loadtxt(FILE, delimiter=",", comments=("#", "year"))
    return years[:, 1:].ravel().astype("float32")
