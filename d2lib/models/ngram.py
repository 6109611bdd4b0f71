"""Language models that only count: the baseline that a network has to beat.

Counting needs no gradients and no GPU, so this module works on NumPy arrays.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.errors import InputError, positive_number, whole_number


def count_ngrams(tokens: Sequence[Any] | np.ndarray, n: int) -> Counter[tuple[Any, ...]]:
    """How often each run of `n` tokens occurs. Runs overlap.

    >>> count_ngrams("banana", 2).most_common()
    [(('a', 'n'), 2), (('n', 'a'), 2), (('b', 'a'), 1)]
    """
    listed = tokens.tolist() if isinstance(tokens, np.ndarray) else tokens
    return Counter(zip(*(listed[i:] for i in range(whole_number("n", n)))))


class _Table(NamedTuple):
    """The n-grams of one length. A context is named by its row in the table one shorter."""

    keys: np.ndarray  # sorted: context * vocab_size + token
    kept: np.ndarray  # for each n-gram: max(count - discount, 0) / total of its context
    released: np.ndarray  # for each context: the backoff weight, for the shorter context


class KneserNey:
    r"""An interpolated Kneser-Ney model, which predicts a token from the `order - 1` before it.

    .. math::

        P(w \mid h) = \frac{\max(c(hw) - d, 0)}{c(h \cdot)}
                      + \frac{d \, N(h \cdot)}{c(h \cdot)} \, P(w \mid h')

    Here :math:`h'` is the context :math:`h` without its oldest token, and :math:`N(h \cdot)` is the
    number of different tokens with :math:`c(hw) > 0`. For the longest n-grams :math:`c` counts
    occurrences. For shorter ones it counts the different tokens seen just before them. An unseen
    context backs off wholly to :math:`h'`, and the last resort is uniform.

    Kneser and Ney (1995), in the interpolated form of Chen and Goodman (1998).

    Args:
        ids: The training text, as one flat sequence.
        order: The length of the longest n-grams.
        vocab_size: Every id below it gets some probability, seen or not.
        discount: :math:`d`, above 0 and at most 1. By default each length gets three, estimated
            from the text: for counts of 1, 2, and 3 or more. That is "modified" Kneser-Ney.

    >>> model = KneserNey([0, 1, 0, 1, 0, 2], order=2, vocab_size=3, discount=0.75)
    >>> model.probabilities([0]).round(3).tolist()
    [0.167, 0.583, 0.25]
    """

    def __init__(
        self, ids: Any, order: int, vocab_size: int, *, discount: float | None = None
    ) -> None:
        self.order = whole_number("order", order)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        if discount is not None and positive_number("discount", discount) > 1:
            raise InputError(f"discount must be at most 1, not {discount}.")
        ids = self._checked(ids, least=self.order)

        keys: list[np.ndarray] = []
        counts: list[np.ndarray] = []
        rows = np.zeros(len(ids) + 1, np.int64)  # the row of the n-gram that starts at each place
        for n in range(1, self.order + 1):
            shorter = rows
            unique, first, rows = np.unique(
                shorter[:-1] * self.vocab_size + ids[n - 1 :],
                return_index=True,
                return_inverse=True,
            )
            if n > 1:  # each different n-gram counts once for what follows its first token
                counts.append(np.bincount(shorter[first + 1], minlength=len(keys[-1])))
            keys.append(unique)
        counts.append(np.bincount(rows))

        self.discounts = [(discount,) * 3 if discount else _estimate_discounts(c) for c in counts]
        num_contexts = [1, *map(len, keys)]
        self._tables = list(map(self._table, keys, counts, self.discounts, num_contexts))

    def _table(
        self, keys: np.ndarray, counts: np.ndarray, discounts: tuple[float, ...], num_contexts: int
    ) -> _Table:
        context = keys // self.vocab_size
        totals = np.maximum(np.bincount(context, counts, num_contexts), 1)
        kept = (counts - np.take([0, *discounts], counts.clip(max=3))) / totals[context]
        return _Table(keys, kept, 1 - np.bincount(context, kept, num_contexts))

    def probabilities(self, context: Any) -> np.ndarray:
        """The distribution (vocab_size,) of the token after the ids `context`, which may be []."""
        recent = self._checked(context, least=0)[::-1][: self.order - 1][::-1]
        endings = np.arange(self.vocab_size)
        candidates = np.column_stack([np.tile(recent, (self.vocab_size, 1)), endings])
        return self._probabilities_along(candidates)[:, -1]

    def token_losses(self, ids: Any) -> np.ndarray:
        """Nats for each token but the first, (len(ids) - 1,)."""
        return -np.log(self._probabilities_along(self._checked(ids, least=2)[None])[0, 1:])

    def loss(self, ids: Any) -> float:
        """Nats per token, over the same tokens as `evaluate_loss`: all but the first."""
        return float(self.token_losses(ids).mean())

    def _probabilities_along(self, ids: np.ndarray) -> np.ndarray:
        """P(token | those before it in its sequence), for ids (sequences, steps)."""
        probs = np.full(ids.shape, 1 / self.vocab_size)
        context = np.zeros_like(ids)  # -1 where it is unseen
        for start, table in enumerate(self._tables[: ids.shape[1]]):
            keys = context * self.vocab_size + ids[:, start:]  # negative, so not found, after -1
            rows = np.searchsorted(table.keys, keys).clip(max=len(table.keys) - 1)
            found = table.keys[rows] == keys
            probs[:, start:] *= np.where(context >= 0, table.released[context], 1)
            probs[:, start:] += np.where(found, table.kept[rows], 0)
            context = np.where(found, rows, -1)[:, :-1]
        return probs

    def _checked(self, ids: Any, least: int) -> np.ndarray:
        ids = as_ids(ids, self.vocab_size, "ids")
        if ids.ndim != 1:
            raise InputError(f"ids must be one flat sequence, not of shape {ids.shape}.")
        if len(ids) < least:
            raise InputError(f"This needs at least {least} tokens, and there are {len(ids)}.")
        return ids.astype(np.int64)

    def __repr__(self) -> str:
        size = sum(len(table.keys) for table in self._tables)
        return f"KneserNey(order={self.order}, {size} n-grams)"


def _estimate_discounts(counts: np.ndarray) -> tuple[float, ...]:
    """What to take from a count of 1, of 2, and of 3 or more: Chen and Goodman's estimates."""
    n = {count: np.count_nonzero(counts == count) for count in (1, 2, 3, 4)}
    if all(n.values()):
        share = n[1] / (n[1] + 2 * n[2])
        discounts = tuple(c - (c + 1) * share * n[c + 1] / n[c] for c in (1, 2, 3))
        if min(discounts) > 0:
            return discounts
    return (0.75,) * 3  # too few rare n-grams to estimate from
