"""Saliency: which inputs a prediction rests on, according to its gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.tokenizers import WordTokenizer
from d2lib.data.tokens.vocab import Vocab
from d2lib.decoding.text import warn_of_unseen
from d2lib.gradients.inputs import Function, batch_array, class_mask, input_gradient
from d2lib.gradients.plots import saliency_html
from d2lib.models.families import CausalTransformer
from d2lib.models.rnn_gluon import RNNModel
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.fused_rnn import run_layers
from d2lib.runtime.errors import InputError, one_of, whole_number

TOKENS_AT_ONCE = 256
METHODS = ("integrated", "gradient-x-input", "gradient")


def saliency(
    net: Function,
    X: NDArray,
    target: Any = None,
    *,
    method: str = "integrated",
    baseline: NDArray | None = None,
    num_steps: int = 64,
) -> NDArray:
    r"""A number for each entry of `X`: its part in the logit of a class.

    "gradient" is the gradient at `X`, and "gradient-x-input" multiplies it by `X - baseline`.
    "integrated" (Sundararajan et al., 2017) first averages it along the line from the baseline b,
    so that an example's parts add up to f(x) - f(b):

    .. math:: (x_i - b_i) \int_0^1 \partial_i f(b + \alpha (x - b)) \, d\alpha

    Args:
        net: Any function from `X` (batch, ...) to logits (batch, classes). `X` holds real
            numbers: for token ids, use `token_saliency`.
        target: A class, or one for each example. By default, the predicted ones.
        baseline: The input that stands for "nothing", like `X` or like one example. Default 0.
        num_steps: Points on the line.
    """
    one_of("method", method, METHODS)
    num_steps = whole_number("num_steps", num_steps)
    batch_array("X", X)
    if baseline is not None and baseline.shape not in (X.shape, X.shape[1:]):
        raise InputError(f"baseline has shape {baseline.shape}, but X has {X.shape}.")
    with autograd.pause():
        mask = class_mask(net(X), target)
        offset = X if baseline is None else X - baseline
        if method == "integrated":
            points = (X - (1 - alpha) * offset for alpha in _midpoints(num_steps))
            return offset * sum(input_gradient(net, point, mask) for point in points) / num_steps
        gradient = input_gradient(net, X, mask)
        return gradient if method == "gradient" else offset * gradient


def _midpoints(count: int) -> list[float]:
    return [(i + 0.5) / count for i in range(count)]


@dataclass(repr=False)
class TokenSaliency:
    """A score for each of `tokens`, for predicting `target` next. A notebook draws it as text."""

    tokens: list[str]
    scores: NDArray  # (steps,)
    target: str
    probability: float  # of the target, according to the model
    separator: str = ""  # between tokens: "" for characters, " " for words

    def __repr__(self) -> str:
        pairs = sorted(zip(self.tokens, self.scores.asnumpy()), key=lambda pair: -abs(pair[1]))
        top = ", ".join(f"{token!r} {score:+.2f}" for token, score in pairs[:5])
        return f"TokenSaliency(next {self.target!r}, probability {self.probability:.2f}: {top})"

    def _repr_html_(self) -> str:
        ending = f"{self.target!r}", f"(probability {self.probability:.2f})"
        return saliency_html(self.tokens, self.scores.asnumpy(), self.separator, *ending)


def token_saliency(
    model: RNNModel | CausalTransformer,
    tokens: str | Sequence[str],
    vocab: Vocab,
    target: str | None = None,
    *,
    method: str = "integrated",
    num_steps: int = 64,
    ctx: mx.Context | None = None,
) -> TokenSaliency:
    """How much each token of a text adds to the log-probability of the token after the text.

    An id has no gradient, so this is `saliency` of the vectors that the first layer reads,
    one-hot or embedded, with zero vectors as the baseline. A token's score is the sum over its
    vector; for the method "gradient" it is the length, and has no sign.

    Args:
        tokens: A text, which the vocabulary's tokenizer cuts, or else a list of tokens.
        target: The next token to explain. By default, the likeliest.
    """
    one_of("method", method, METHODS)
    num_steps = whole_number("num_steps", num_steps)
    if not isinstance(model, RNNModel | CausalTransformer):
        raise InputError(
            f"model must be an RNNModel or a pretrained .model, not {type(model).__name__}. "
            "For another model, call saliency on a function of its embedded tokens."
        )
    if len(vocab) != model.vocab_size:
        raise InputError(f"vocab has {len(vocab)} tokens, but the model has {model.vocab_size}.")
    if len(tokens) == 0 or not all(isinstance(token, str) for token in tokens):
        raise InputError("tokens must be a text, or a list of strings, with at least one token.")
    separator, tokenizer = "" if isinstance(tokens, str) else " ", vocab.tokenizer
    if tokenizer and isinstance(tokens, str):
        tokens, separator = tokenizer.tokenize(tokens), " " * isinstance(tokenizer, WordTokenizer)
    if tokenizer and target is not None and target not in vocab:  # as " Paris" is GPT-2's "ĠParis"
        pieces = tokenizer.tokenize(target)
        target = pieces[0] if len(pieces) == 1 else target
    if target is not None and target not in vocab:
        raise InputError(f"The target {target!r} is not a token of the vocabulary.")
    warn_of_unseen(tokens, vocab.token_to_idx, "The text")
    ids = nd.array(vocab[list(tokens)], ctx or context_of(model))
    predict = _from_vectors(model)

    with autograd.pause():
        vectors = nd.one_hot(ids, len(vocab)) if model.embedding is None else model.embedding(ids)
        vectors = vectors.expand_dims(0)  # (1, steps, features)
        log_probs = predict(vectors)[0]
        chosen = int(log_probs.argmax(axis=0).asscalar()) if target is None else vocab[target]
        # The points on the line go through the model side by side, as far as memory allows.
        alphas = nd.array(_midpoints(num_steps) if method == "integrated" else [1], ids.context)
        points = alphas.reshape(-1, 1, 1) * vectors
        rows = len(points) if isinstance(model, RNNModel) else max(TOKENS_AT_ONCE // len(ids), 1)
        gradient = nd.zeros_like(vectors[0])
        for part in (points[i : i + rows] for i in range(0, len(points), rows)):
            gradient += saliency(predict, part, chosen, method="gradient").sum(axis=0) / len(points)
            gradient.wait_to_read()
        scores = gradient.norm(axis=1) if method == "gradient" else (gradient * vectors[0]).sum(1)
    probability = float(log_probs[chosen].exp().asscalar())
    written = [*tokens, vocab.to_tokens(chosen)]
    if tokenizer and isinstance(model, CausalTransformer):
        written = [tokenizer.join([token]) for token in written]
    return TokenSaliency(written[:-1], scores, written[-1], probability, separator)


def _from_vectors(model: RNNModel | CausalTransformer) -> Callable[[NDArray], NDArray]:
    """The model from vectors (batch, steps, features) to the next token's log-probabilities."""

    def predict(vectors: NDArray) -> NDArray:
        if isinstance(model, CausalTransformer):
            return nd.log_softmax(model.dense(model.read_vectors(vectors, None)[0][:, -1]))
        state = model.begin_state(batch_size=vectors.shape[0], ctx=vectors.context)
        outputs, _ = run_layers(model.rnn, vectors.swapaxes(0, 1), state)
        return nd.log_softmax(model.dense(outputs[-1]))

    return predict
