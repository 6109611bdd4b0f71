"""The translator's network: the masked softmax, the encoder, attention and the decoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, normal, variant
from d2lib.exercises.gradients import build_block, with_gradients
from d2lib.exercises.projects.translator.solutions import (
    Attention,
    Decoder,
    Encoder,
    masked_softmax,
)
from d2lib.runtime.engine.gluon_internals import named_parameters


def run_named(
    make: Function, sizes: dict[str, int], inputs: Sequence[Any], name: Function
) -> dict[str, Any]:
    """As `run_block`, where `name(output)` gives the output's arrays by name.

    The lengths are among these, but they have no gradient to compare.
    """
    block, outputs = build_block(make, sizes, *inputs), {}

    def forward() -> list[Any]:
        outputs.update(name(block(*inputs)))
        return [array for part, array in outputs.items() if part != "lengths"]

    with_gradients(forward, of=())
    # Gluon lists a fused layer's parameters as those of a cell inside it.
    params = {n.replace("._unfused.0", ""): p for n, p in sorted(named_parameters(block).items())}
    shapes = {"the parameters and their shapes": {n: param.shape for n, param in params.items()}}
    return shapes | outputs | {f"the gradient for {n}": p.grad() for n, p in params.items()}


def named(items: Any, *names: str) -> dict[str, Any]:
    if not isinstance(items, list | tuple) or len(items) != len(names):
        raise WrongAnswer(f"Return {len(names)} things, in this order: {', '.join(names)}.")
    return dict(zip(names, items))


def named_state(state: Any) -> dict[str, Any]:
    return named(state, "h", "memory", "lengths")


def softmax_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"scores": nd.array([[[1, 1, 5]]]), "lengths": nd.array([2])}
    yield {"scores": normal(rng, 2, 2, 3), "lengths": nd.array([3, 1])}
    yield {"scores": normal(rng, 3, 2, 5, scale=2), "lengths": nd.array([2, 5, 4])}
    yield {"scores": nd.array([[[1000, 1001], [-1000, -1002]]]), "lengths": nd.array([2])}
    yield {"scores": nd.array([[[0, 1, 1e12]]]), "lengths": nd.array([2])}
    yield {"scores": nd.array([[[-1e12, -5e11, 0]]]), "lengths": nd.array([2])}


def encoder_cases(rng: np.random.Generator) -> Iterator[Case]:
    tiny = {"vocab_size": 6, "embed_size": 3, "num_hiddens": 2}
    yield {"sizes": tiny, "X": nd.array([[4, 5]]), "lengths": nd.array([2])}
    yield {"sizes": tiny, "X": nd.array([[4, 5, 0]]), "lengths": nd.array([2])}
    for lengths, steps, hidden in ([3, 1], 3, 4), ([2, 4, 3], 5, 6):
        X = [[*rng.integers(3, 9, n), *[0] * (steps - n)] for n in lengths]
        sizes = {"vocab_size": 9, "embed_size": 5, "num_hiddens": hidden}
        yield {"sizes": sizes, "X": nd.array(X), "lengths": nd.array(lengths)}


def run_encoder(make: Function, sizes: dict[str, int], X: NDArray, lengths: NDArray) -> Any:
    return run_named(make, sizes, (X, lengths), named_state)


def attention_cases(rng: np.random.Generator) -> Iterator[Case]:
    shapes = ([2], 1, 2, 2, 2), ([3, 2], 3, 3, 4, 4), ([1, 5, 3], 2, 5, 6, 4)
    for lengths, queries, keys, width, hidden in shapes:
        yield {
            "sizes": {"num_hiddens": hidden},
            "H": normal(rng, len(lengths), queries, width),
            "memory": normal(rng, len(lengths), keys, hidden),
            "lengths": nd.array(lengths),
        }


def run_attention(make: Function, sizes: dict[str, int], *inputs: NDArray) -> Any:
    H, memory, _ = inputs
    H.attach_grad()
    memory.attach_grad()
    results = run_named(make, sizes, inputs, lambda both: named(both, "contexts", "weights"))
    return results | {"the gradient for H": H.grad, "the gradient for memory": memory.grad}


def decoder_cases(rng: np.random.Generator) -> Iterator[Case]:
    for lengths, steps, hidden in ([2], 1, 2), ([3, 2], 2, 4), ([1, 4, 2], 5, 6):
        batch = len(lengths)
        h, memory = normal(rng, batch, hidden, scale=0.5), normal(rng, batch, max(lengths), hidden)
        yield {
            "sizes": {"vocab_size": 5, "embed_size": 3, "num_hiddens": hidden},
            "Y": nd.array(rng.integers(1, 5, (batch, steps))),
            "state": [h, memory, nd.array(lengths)],
        }


def run_decoder(make: Function, sizes: dict[str, int], Y: NDArray, state: list[NDArray]) -> Any:
    def name(output: Any) -> dict[str, Any]:
        if state[0] is not h:
            raise WrongAnswer("You changed the list `state`. Leave it alone, and return a new one.")
        logits, new_state = named(output, "the logits", "the new state").values()
        return {"the logits": logits} | named_state(new_state)

    h, memory, _ = state
    h.attach_grad()
    memory.attach_grad()
    results = run_named(make, sizes, (Y, state), name)
    return results | {"the gradient for h": h.grad, "the gradient for memory": memory.grad}


EXERCISES = [
    Exercise(
        name="mt_masked_softmax",
        solution=masked_softmax,
        cases=softmax_cases,
        run=with_gradients,
        mistakes={
            "The first key of the padding still gets weight. Positions count from 0, so the one "
            "that equals the length is padding.": variant(masked_softmax, ">=", ">"),
            "The real weights do not add up to 1, because padding is in the denominator. Mask "
            "before you normalise.": variant(
                masked_softmax,
                *("scores - 1e30 * is_padding", "scores"),
                *("return exps /", "return (1 - is_padding) * exps /"),
            ),
            "Padding gets the score 0, and exp(0) is 1. Give it a score whose exponential is 0.": (
                variant(masked_softmax, "scores - 1e30 * is_padding", "scores * (1 - is_padding)")
            ),
            "exp overflows or underflows on large scores. Subtract each query's largest real "
            "score first.": variant(masked_softmax, " - scores.max(axis=2, keepdims=True)", ""),
            "A large score in the padding makes every real exponential 0. Take the maximum over "
            "the real keys alone.": variant(
                masked_softmax,
                *("scores - 1e30 * is_padding", "scores"),
                *("keepdims=True))", "keepdims=True)) * (1 - is_padding)"),
            ),
            "Padding wins when the real scores are very low. The score that you give it must be "
            "far below -1e12.": variant(
                masked_softmax,
                "scores - 1e30 * is_padding",
                "scores * (1 - is_padding) - 1e9 * is_padding",
            ),
        },
        forbidden=("softmax", "log_softmax", "softmin", "SoftmaxActivation", "masked_softmax"),
    ),
    Exercise(
        name="mt_encoder",
        solution=Encoder,
        cases=encoder_cases,
        run=run_encoder,
        atol=1e-4,
        mistakes={
            "The backward GRU reads the padding before the sentence. Reverse only each row's real "
            "tokens, and leave its padding at the end.": variant(
                Encoder,
                *("nd.SequenceReverse(E, **real)", "E.flip(axis=0)"),
                *("nd.SequenceReverse(back, **real)", "back.flip(axis=0)"),
            ),
            "The backward states are in the order in which they were computed. Reverse them "
            "again, so that each stands at its own token.": variant(
                Encoder,
                *("back = nd.SequenceReverse(back, **real)", "pass"),
                *("back[0]", "nd.SequenceLast(back, **real)"),
            ),
            "The forward half of h has read the padding. Take it at each row's last real "
            "token.": variant(Encoder, "nd.SequenceLast(ahead, **real)", "ahead[-1]"),
            "The backward half of h has read only one token. That GRU finishes at the sentence's "
            "first token.": variant(Encoder, "back[0]", "nd.SequenceLast(back, **real)"),
            "The memory is not 0 on the padding. Mask it.": variant(
                Encoder,
                "nd.SequenceMask(nd.concat(ahead, back, dim=2), **real)",
                "nd.concat(ahead, back, dim=2)",
            ),
            "The memory has its steps first. Swap its first two axes, so that the batch comes "
            "first.": variant(Encoder, "memory.swapaxes(0, 1)", "memory"),
        },
        forbidden=("Seq2SeqEncoder",),
    ),
    Exercise(
        name="mt_attention",
        solution=Attention,
        cases=attention_cases,
        run=run_attention,
        atol=1e-4,
        mistakes={
            "The scores are not scaled. Divide them by the square root of num_hiddens.": variant(
                Attention, " / math.sqrt(memory.shape[2])", ""
            ),
            "You divided the scores by num_hiddens. Divide by its square root.": variant(
                Attention, "math.sqrt(memory.shape[2])", "memory.shape[2]"
            ),
            "The scale comes from the width of H. The dot products are taken after W_q, so use "
            "the width of the memory.": variant(Attention, "memory.shape[2]", "H.shape[2]"),
            "Padding gets some of the weight. Use your masked softmax, with the lengths.": variant(
                Attention, "), lengths)", "), 0 * lengths + memory.shape[1])"
            ),
            "W_q has a bias. Make it with use_bias=False.": variant(
                Attention, "use_bias=False, ", ""
            ),
        },
        forbidden=("Attention", "MultiHeadAttention", "masked_softmax"),
    ),
    Exercise(
        name="mt_decoder",
        solution=Decoder,
        cases=decoder_cases,
        run=run_decoder,
        atol=1e-4,
        mistakes={
            "The GRU starts from zeros. Give it the h of the state.": variant(
                Decoder, "h.expand_dims(0)", "0 * h.expand_dims(0)"
            ),
            "The state that you return holds the old h, so decoding would forget what it has "
            "written. Return the GRU's last state.": variant(Decoder, "last[0]", "h"),
            "The new h is (1, batch, hidden), as the layer returns it. Drop the first axis.": (
                variant(Decoder, "last[0]", "last")
            ),
            "The context comes before the hidden state in the input of `combine`. Join them as "
            "[H; Z].": variant(Decoder, "concat(H, Z", "concat(Z, H"),
            "The tanh after `combine` is missing.": variant(Decoder, 'activation="tanh", ', ""),
            "You returned probabilities. Return the logits: the loss and the search apply the "
            "softmax.": variant(Decoder, "self.output(U)", "self.output(U).softmax()"),
        },
        forbidden=("Seq2SeqDecoder", "Attention"),
    ),
]
