"""The KV cache: the keys and values of earlier tokens, so that no token is read twice."""

from typing import Any

from d2lib.runtime.engine.operators import add, arange_like, operators, shape_of


class KVCache(list):
    """`[position, keys, values, keys, values, ...]` with a pair for each block, or empty at first.

    The position (1,) counts the tokens read so far. Keys and values are (batch, heads, slots,
    depth), the latest token last. Slots from before the first token are padding, and are masked.
    A cache is never changed, so two texts can continue from the same one.
    """

    def layers(self, num_blocks: int) -> list[list[Any]]:
        """A new list `[keys, values]` for each block, in which its attention puts longer ones."""
        return [self[1 + 2 * i : 3 + 2 * i] for i in range(num_blocks)]

    @classmethod
    def after(cls, positions: Any, layers: list[list[Any]]) -> "KVCache":
        """The cache once the tokens at `positions` have been added to `layers`."""
        return cls([positions.slice_axis(0, -1, None) + 1, *(a for both in layers for a in both)])

    def positions_and_mask(self, X: Any, window: int | None = None) -> tuple[Any, Any]:
        """For the tokens X (batch, steps, ...) that come next: where they are, and what they see.

        The positions are (steps,). The mask (1, steps, slots + steps) is 1 where a token may
        attend: to itself and the past, and with a `window` only to that many tokens.
        """
        F = operators(X)
        queries = keys = arange_like(X, 1, "float64")  # counted from X's first token
        if self:
            keys = F.concat(-1 - arange_like(self[1], 2, "float64").flip(0), queries, dim=0)
        age = F.broadcast_sub(queries.reshape((1, -1, 1)), keys.reshape((1, 1, -1)))
        allowed = (age >= 0) * (age < window) if window else age >= 0
        if not self:
            return queries, allowed
        is_token = add(keys, self[0]).reshape((1, 1, -1)) >= 0
        return add(queries, self[0]), F.broadcast_mul(allowed, is_token)

    def latest(self, slots: int) -> "KVCache":
        """Without the slots before the last `slots`."""
        return KVCache([self[0], *(array.slice_axis(2, -slots, None) for array in self[1:])])

    def resized(self, slots: int) -> "KVCache":
        """With this many slots, by padding or forgetting. A graph needs shapes that stay fixed."""
        F, missing = operators(self[0]), slots - shape_of(self[1])[2]
        if missing <= 0:
            return self.latest(slots) if missing else self
        padding = self[1].slice_axis(2, 0, 1).zeros_like().tile((1, 1, missing, 1))
        return KVCache([self[0], *(F.concat(padding, array, dim=2) for array in self[1:])])

    def without_last(self, count: int) -> "KVCache":
        """As it was `count` tokens ago."""
        end = -count or None
        return KVCache([self[0] - count, *(array.slice_axis(2, 0, end) for array in self[1:])])

    def take(self, rows: Any) -> "KVCache":
        """That of these rows of the batch."""
        return KVCache([*self[:1], *(array.take(rows) for array in self[1:])])
