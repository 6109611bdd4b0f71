"""Tokens to integer ids, and back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from d2lib.data.arrays import as_numpy
from d2lib.data.tokens.tokenizers import Tokenizer
from d2lib.runtime.errors import InputError, whole_number

SPECIAL_TOKENS = ["<pad>", "<bos>", "<eos>", "<unk>"]


class Vocab:
    """Numbers the tokens by falling frequency, ties in alphabetical order.

    `tokens` is a string of characters, a list of tokens, a list of such lists, or a mapping to
    counts. Tokens seen fewer than `min_freq` times become `<unk>`, whose id is 0. With
    `use_special_tokens`, the ids `pad`, `bos`, `eos` and `unk` are 0, 1, 2 and 3. The
    `tokenizer` that made the tokens, if it is given, is the one that reads and writes text.

    >>> vocab = Vocab("banana")
    >>> vocab.idx_to_token, vocab[["n", "?"]]
    (['<unk>', 'a', 'n', 'b'], [2, 0])
    """

    pad: int
    bos: int
    eos: int

    def __init__(
        self,
        tokens: Iterable[Any],
        min_freq: int = 0,
        use_special_tokens: bool = False,
        *,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        min_freq = whole_number("min_freq", min_freq, least=0)
        if not isinstance(tokens, str | Mapping):
            tokens = chain.from_iterable(t if isinstance(t, list | tuple) else [t] for t in tokens)
        counts = Counter(tokens)
        reserved = SPECIAL_TOKENS if use_special_tokens else ["<unk>"]
        kept = [token for token, n in counts.items() if n >= min_freq and token not in reserved]
        self._number(reserved + sorted(kept, key=lambda token: (-counts[token], token)))

    @classmethod
    def from_list(
        cls, idx_to_token: Sequence[str], tokenizer: Tokenizer | None = None, unk: str = "<unk>"
    ) -> "Vocab":
        """The vocabulary with exactly this `idx_to_token`, as a saved run stores it."""
        vocab = cls.__new__(cls)
        vocab.tokenizer = tokenizer
        cls._number(vocab, list(idx_to_token), unk)
        return vocab

    def _number(self, tokens: list[str], unk: str = "<unk>") -> None:
        self.idx_to_token = tokens
        self.token_to_idx = {token: i for i, token in enumerate(tokens)}
        self.unk = self.token_to_idx[unk]
        if tokens[:4] == SPECIAL_TOKENS:
            self.pad, self.bos, self.eos = 0, 1, 2

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def __iter__(self) -> Iterator[str]:
        return iter(self.idx_to_token)

    def __contains__(self, token: object) -> bool:
        return token in self.token_to_idx

    def __repr__(self) -> str:
        return f"Vocab({len(self)} tokens)"

    def __getitem__(self, tokens: Any) -> Any:
        """The id of a token, or the ids of a list of tokens."""
        if isinstance(tokens, list | tuple):
            return [self[token] for token in tokens]
        return self.token_to_idx.get(tokens, self.unk)

    def to_tokens(self, ids: Any) -> Any:
        """The token of an id, or the tokens of a list or an array of ids."""
        if hasattr(ids, "asnumpy"):
            ids = ids.asnumpy()
        if np.iterable(ids):
            return [self.to_tokens(i) for i in ids]
        if not 0 <= ids < len(self) or ids != int(ids):
            raise InputError(f"The id {ids} is outside the vocabulary (0 to {len(self) - 1}).")
        return self.idx_to_token[int(ids)]

    def encode(self, tokens: Sequence[str]) -> np.ndarray:
        """The int32 ids of a list of tokens or of a text's characters, at 4 bytes each."""
        ids = map(self.token_to_idx.get, tokens, repeat(self.unk))
        return np.fromiter(ids, np.int32, len(tokens))


def as_ids(ids: Any, vocab_size: int | None = None, name: str = "corpus_indices") -> np.ndarray:
    """`ids` as a NumPy array, checked: MXNet would silently clip an id that is out of range."""
    if isinstance(ids, str):
        raise InputError(f"{name} must be token ids, not text. Use vocab[list(text)].")
    array = as_numpy(ids)
    kind = array.dtype.kind
    if kind not in "iuf" or (kind == "f" and (array != np.floor(array)).any()):
        raise InputError(f"{name} must hold whole-number token ids.")
    if array.size and array.min() < 0:
        raise InputError(f"{name} holds the id {array.min():.0f}, but ids start at 0.")
    if array.size and vocab_size is not None and array.max() >= vocab_size:
        raise InputError(
            f"{name} holds the id {array.max():.0f}, "
            f"outside the vocabulary (0 to {vocab_size - 1})."
        )
    return array
