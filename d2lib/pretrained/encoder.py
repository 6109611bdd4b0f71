"""A pretrained BERT, ready to turn texts into vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import padded
from d2lib.data.tokens.vocab import Vocab
from d2lib.decoding.translation import Alignment
from d2lib.models.classifiers import masked_mean
from d2lib.models.families import BERT
from d2lib.models.masking import one_row
from d2lib.pretrained.tokenizer import PretrainedTokenizer
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.gluon_internals import eager
from d2lib.runtime.errors import InputError

ROWS_AT_ONCE = 32


@dataclass(repr=False)
class PretrainedEncoder:
    """What `load_pretrained` gives for a BERT: its `.model`, `.tokenizer` and `.vocab`."""

    model: BERT
    tokenizer: PretrainedTokenizer

    @property
    def vocab(self) -> Vocab:
        return self.tokenizer.vocab

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, between [CLS] and [SEP]."""
        return self.tokenizer.encode(text)

    def hidden_states(self, ids: Sequence[int]) -> NDArray:
        """The last block's output, (len(ids), width)."""
        return self.model(one_row(ids, len(self.vocab), context_of(self.model)))[0]

    def embed(self, texts: Sequence[str]) -> NDArray:
        """(texts, width): the mean of each text's hidden states, scaled to length 1."""
        if isinstance(texts, str) or not len(texts):
            raise InputError("texts must be a list of one or more strings.")
        rows, ctx, means = list(map(self.encode, texts)), context_of(self.model), []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            X, lengths = padded(rows[start : start + ROWS_AT_ONCE], 0, ctx)
            means.append(masked_mean(self.model(X, lengths), lengths))
        return nd.L2Normalization(nd.concat(*means, dim=0))

    def attention(self, text: str) -> Alignment:
        """The weights (layers, heads, tokens, tokens), and the tokens, for `show_attention`."""
        with eager():
            self.hidden_states(ids := self.encode(text))
        return attention_maps(self.model.blocks, self.vocab.to_tokens(ids))

    def __repr__(self) -> str:
        return f"PretrainedEncoder({self.tokenizer.name})"


def attention_maps(blocks: Sequence, tokens: list[str]) -> Alignment:
    """Where each block looked, in a call on one row that has just been made."""
    weights = nd.concat(*(block.self_attention.attention_weights for block in blocks), dim=0)
    return Alignment(weights, tokens, tokens)
