"""Continuing a text with a language model."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.tokenizers import Tokenizer, tokenizer_for
from d2lib.decoding.sampling import Sampler, Step, collect, generate
from d2lib.decoding.unrolled import choices_after
from d2lib.metrics.perplexity import Model
from d2lib.runtime.engine.contexts import size_of
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.compiling import Graphs

PREFIX_STEPS = 64  # a long prefix is read in pieces, so that memory does not grow with it
LONG_TEXT = 100  # tokens; fewer do not repay the building of a large graph
MOST_AT_ONCE, BLOCKS_AT_ONCE = 32, 256  # the tokens in one graph, and the blocks that they pass


def as_prefixes(prefixes: str | Sequence[str] | None) -> list[str]:
    """A checked list. One string is one prefix, not one for each of its characters."""
    listed = [prefixes] if isinstance(prefixes, str) else list(prefixes or [])
    for prefix in listed:
        if not isinstance(prefix, str):
            raise InputError(f"A prefix must be a string, not {prefix!r}.")
        if not prefix:
            raise InputError("The prefix is empty. The model needs a character to start from.")
    return listed


def warn_of_unseen(tokens: Sequence[str], known: Mapping[str, int], where: str) -> None:
    if unseen := sorted(set(tokens).difference(known)):
        names = ", ".join(map(repr, unseen[:20])) + (", ..." if len(unseen) > 20 else "")
        kind = "characters" if all(len(token) == 1 for token in unseen) else "words"
        warnings.warn(f"{where} has {kind} that the model has not seen: {names}", stacklevel=4)


def last_logits(model: Model) -> Step:
    """A model with `RNNModel`'s interface as a step of `decode`."""

    def step(X: NDArray, state: Any) -> tuple[NDArray, Any]:
        logits, state = model(X, state)  # (steps * batch, vocab)
        return logits[-len(X) :] if X.shape[1] > 1 else logits, state

    return step


def write(
    model: Any, prefix: NDArray, state: Any, length: int, sampler: Sampler, stop: int | None = None
) -> list[list[int]]:
    """`generate` for a model with `RNNModel`'s interface, by a graph where it may have one."""
    graphs, step = Graphs(model, quickest=True), last_logits(model)
    with threads_for(size_of(model), len(prefix), prefix.context):
        # A KV cache that starts empty grows, and would need a graph for each length.
        if not (graphs and state and whole_number("The length", length, least=0)):
            return generate(step, prefix, state, length, sampler, stop=stop)
        chosen, first, needed = prefix.reshape(-1), [], length if stop is None else 0
        if prefix.shape[1] > 1:
            logits, state = step(prefix, state)
            chosen, needed = sampler(logits).astype("float32"), needed - 1
            first = [chosen.asnumpy()]
        most = min(max(BLOCKS_AT_ONCE // len(graphs.parts), 1), MOST_AT_ONCE)
        at_once = most if needed + 1 >= LONG_TEXT else 1
        rest = choices_after(graphs, model, chosen, state, sampler, at_once, needed=needed)
        return collect(chain(first, rest), len(prefix), length, stop)


def continue_text(
    prefix: str,
    num_tokens: int,
    model: Model,
    state: Any,
    idx_to_token: Sequence[str],
    token_to_idx: Mapping[str, int],
    ctx: mx.Context | None,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    tokenizer: Tokenizer | None = None,
) -> str:
    """`prefix`, and the `num_tokens` tokens that `model` writes after it from `state`."""
    as_prefixes([prefix])
    unk = token_to_idx.get("<unk>")
    # Ids of `<unk>` and its like are not text, so the model must not write them.
    banned = [token_to_idx[t] for t in ("<unk>", "<pad>", "<bos>", "<eos>") if t in token_to_idx]
    sampler = Sampler(temperature, top_k, top_p, banned)
    tokenizer = tokenizer or tokenizer_for(idx_to_token)
    tokens = tokenizer.tokenize(prefix)
    warn_of_unseen(tokens, token_to_idx, "The prefix")
    ids = [token_to_idx.get(token, unk) for token in tokens]
    ids = [i for i in ids if i is not None] or [0]  # without an `<unk>`, skip what is unseen
    step = last_logits(model)
    while len(ids) > PREFIX_STEPS:
        logits, state = step(nd.array([ids[:PREFIX_STEPS]], ctx), state)
        logits.wait_to_read()
        del ids[:PREFIX_STEPS]
    [written] = write(model, nd.array([ids], ctx), state, num_tokens, sampler)
    # Whether a word takes a space or a capital depends on the tokens before it.
    start, whole = (
        tokenizer.join([*tokens, *(idx_to_token[i] for i in new)]) for new in ([], written)
    )
    if not whole.startswith(start):  # as when a quotation mark turns out to open
        return whole
    is_spaced = prefix.endswith(" ") and not start.endswith(" ")
    return prefix + whole[len(start) :].removeprefix(" " if is_spaced else "")
