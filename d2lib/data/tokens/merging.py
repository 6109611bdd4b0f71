"""The merges of byte-pair encoding, found without counting the whole text again after each."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

Pair = tuple[str, str]


def commonest_pairs(pieces: Mapping[str, int]) -> Iterator[Pair]:
    """Merge and yield the commonest pair, again and again, for as long as one occurs twice.

    `pieces` tells how often each word occurs. A pair only ever gets rarer, so one that occurs once
    is forgotten, and a count in the heap is corrected only when it reaches the top.

    >>> list(commonest_pairs({"abc": 2, "bc": 1}))
    [('b', 'c'), ('a', 'bc')]
    """
    text = _Tokens(pieces)
    heap, weight_of = text.first_pairs, text.weights.__getitem__
    heapq.heapify(heap)
    while heap:
        negative_count, pair, places = heapq.heappop(heap)
        places = text.still_at(pair, places)
        found = {pair: places}
        if sum(map(weight_of, places)) == -negative_count:
            yield pair
            found = text.merge(pair, places)
        for pair, places in found.items():
            count = weight_of(places[0]) if len(places) == 1 else sum(map(weight_of, places))
            if count > 1 and "" not in pair:
                heapq.heappush(heap, (-count, pair, places))


class _Tokens:
    """All the pieces in one list, with a place for each character, and "" between pieces.

    A token stands at the place of its first character, and its other places hold "".

    Attributes:
        weights: For each place, how often its piece occurs.
        back: For each token's place, how far back the token before it starts.
        first_pairs: (-count, pair, places) for each pair of characters that occurs twice or more.
    """

    def __init__(self, pieces: Mapping[str, int]) -> None:
        lengths = np.array([len(piece) for piece in pieces], int)
        codes = np.frombuffer("".join(pieces).encode("utf-32-le", "surrogatepass"), "<u4")
        present = np.bincount(codes) > 0
        names = np.array(["", *map(chr, np.flatnonzero(present))], object)
        ids = np.insert(np.cumsum(present)[codes], np.cumsum([0, *lengths.tolist()]), 0)
        weights = np.repeat([0, *pieces.values()], [1, *(lengths + 1).tolist()])
        self.tokens, self.weights = names[ids].tolist(), weights.tolist()
        self.back = [1] * len(ids)

        # Sorting by pair brings each one's places together, from left to right.
        places = np.flatnonzero(ids[:-1] * ids[1:])
        keys = ids[places] * len(names) + ids[places + 1]
        order = np.argsort(keys.astype(np.min_scalar_type(len(names) ** 2)), kind="stable")
        places, borders = places[order], np.flatnonzero(np.diff(keys[order], prepend=0, append=0))
        counts = np.diff(np.append(0, np.cumsum(weights[places]))[borders])
        starts, stops = borders[:-1][counts > 1], borders[1:][counts > 1]
        pairs = zip(names[ids[places[starts]]], names[ids[places[starts] + 1]])
        # A range of a view is cheaper than a list, and most of these pairs are never merged.
        spans = map(places.data.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        self.first_pairs: list = list(zip((-counts[counts > 1]).tolist(), pairs, spans))

    def still_at(self, pair: Pair, places: list[int]) -> list[int]:
        """Those of the pair's `places` that no other merge has taken."""
        (left, right), tokens, gap = pair, self.tokens, len(pair[0])
        return [i for i in places if tokens[i] == left and tokens[i + gap] == right]

    def merge(self, pair: Pair, places: list[int]) -> dict[Pair, list[int]]:
        """Join the pair from left to right. Returns the places of the new pairs that this makes."""
        tokens, back, joined = self.tokens, self.back, "".join(pair)
        gap, size = len(pair[0]), len(joined)
        for place in places:
            if tokens[place]:  # in "aaa", the first merge takes the second pair's place
                tokens[place], tokens[place + gap], back[place + size] = joined, "", size
        before, after = defaultdict(list), defaultdict(list)
        for place in places:
            if tokens[place]:
                previous = place - back[place]
                before[tokens[previous]].append(previous)
                after[tokens[place + size]].append(place)
        found = {(token, joined): places for token, places in before.items()}
        return found | {(joined, token): places for token, places in after.items()}
