"""Numbers as people write them: with currency signs, thousands marks and decimal commas."""

import re
from typing import Any

import numpy as np
import pandas as pd

GAP = re.compile(r"|[.?\-–—]|\.\.\.?|--|#?n/?a|n\.a\.|nan|null|none|missing|<na>", re.IGNORECASE)
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢£¥€₹₽₩₺₪₫฿₱₦₴%]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč)"
_DIGITS = (
    r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
    r"|[1-9][0-9]{0,2}(?:[.,'’\s][0-9]{3})+(?:[.,][0-9]*)?"
)
NUMBER = re.compile(
    rf"^(?P<before>[-−+(]?)(?P<unit>{_CURRENCY}?)\s?(?P<between>[-−(]?)(?P<digits>{_DIGITS})"
    rf"\s?(?P<unit_after>{_CURRENCY}?)(?P<after>[-)]?)$"
)
# 1,234 is a thousand and more in English, and a little over one in French.
OPEN = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
PLAIN = re.compile(rf"-?(?!{OPEN}$)[0-9]{{1,20}}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?")
GROUPED = {".": r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?", ",": r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"}


class CellError(Exception):
    """A problem with the cell at this line and column. The table adds its path."""

    def __init__(self, place: Any, problem: str) -> None:
        self.line, self.column = place
        self.problem = problem


def parse_numbers(cells: pd.DataFrame, decimal: str | None, separator: str) -> np.ndarray:
    """The float64 values of a frame of strings, with NaN for its gaps."""
    if decimal != "," and all(map(PLAIN.fullmatch, cells.to_numpy().flat)):  # the usual, and quick
        return cells.to_numpy("float64")
    text = cells.stack()  # indexed by (line, column)
    text = text[~text.str.fullmatch(GAP)]
    if text.empty:
        return np.full(cells.shape, np.nan)
    _require(text.str.fullmatch(NUMBER), text, "{!r} is not a number")
    parts = text.str.extract(NUMBER)
    signs = (parts["before"] + parts["between"] + parts["after"]).str.replace("−", "-")
    _require(signs.isin(["", "+", "-", "()"]), text, "{!r} is not a number")
    units = (parts["unit"] + parts["unit_after"]).loc[lambda unit: unit != ""]
    same = units == units.groupby(level=1).transform("first")
    _require(same, text, "{!r} has another unit than the cells above it")

    digits = parts["digits"].str.replace(r"['’\s]", "", regex=True)
    decimal = decimal or _decimal_mark(digits, text, separator)
    thousands = "," if decimal == "." else "."
    fits = ~digits.str.contains(thousands, regex=False) | digits.str.fullmatch(GROUPED[decimal])
    fits &= digits.str.count(re.escape(decimal)) < 2
    _require(fits, text, f"{{!r}} is not a number with {decimal!r} as its decimal mark")
    values = digits.str.replace(thousands, "").str.replace(decimal, ".").astype("float64")
    _require(np.isfinite(values), text, "{!r} is too large")
    values = values.where(signs.isin(["", "+"]), -values)
    return values.unstack().reindex_like(cells).to_numpy()


def _require(good: pd.Series, text: pd.Series, problem: str) -> None:
    if not good.all():
        place = good.index[good.to_numpy(bool).argmin()]
        raise CellError(place, problem.format(text[place][:40]))


def _decimal_mark(digits: pd.Series, text: pd.Series, separator: str) -> str:
    """The mark that the cells prove. Where they leave it open, the user has to say."""
    advice = "Name the decimal mark with --decimal or decimal=, as '.' or ','"
    marks = digits.str.replace(r"[^.,]", "", regex=True)
    is_open = digits.str.fullmatch(OPEN)
    # The last mark is the decimal one, unless it repeats, as in 1,234,567.
    proof = marks[(marks != "") & ~is_open].map(
        lambda seen: seen[-1] if seen.count(seen[-1]) == 1 else ",."[seen[-1] == ","]
    )
    if len(proof):
        _require(proof == proof.iloc[0], text, f"{{!r}} has another decimal mark. {advice}")
        return proof.iloc[0]
    # 1.505 is plainly a decimal, except in a file of European form or among small whole numbers.
    whole = digits[marks == ""].str.len().groupby(level=1).max()
    among_whole = digits.index.get_level_values(1).isin(whole.index[whole <= 3])
    doubtful = is_open & ((marks == ",") | among_whole | (separator == ";"))
    _require(~doubtful, text, f"the mark in {{!r}} may be for decimals or thousands. {advice}")
    return "."
