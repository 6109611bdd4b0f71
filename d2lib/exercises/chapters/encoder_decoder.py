"""The exercises on padding, teacher forcing and the masked loss."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.chapters.trainable_loss import NOT_FINITE, loss_and_gradients
from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, normal, variant
from d2lib.models.masking import length_mask

PAD, BOS, EOS = 0, 1, 2

Decoder = Callable[[NDArray, list[NDArray]], tuple[NDArray, list[NDArray]]]


def loss_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"losses": nd.array([[2, 4, 9]]), "lengths": nd.array([2])}
    yield {"losses": nd.array([[1, 9], [2, 6]]), "lengths": nd.array([1, 2])}
    yield {"losses": nd.array([[0, 4, 9]]), "lengths": nd.array([2])}  # a sure token has no loss
    for lengths in [3, 1, 2], [6, 2, 1, 4]:
        yield {"losses": normal(rng, len(lengths), 7).abs(), "lengths": nd.array(lengths)}


def loss_per_token(losses: NDArray, lengths: NDArray) -> NDArray:
    mask = length_mask(losses, lengths)
    kept = losses * mask
    return kept.sum() / mask.sum()


def target_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"target": [7, 8], "steps": 3}
    yield {"target": [7], "steps": 4}
    yield {"target": [7, 8, 9], "steps": 3}
    yield {"target": [], "steps": 2}
    for length, steps in (3, 6), (7, 4):
        yield {"target": rng.integers(4, 20, length).tolist(), "steps": steps}


def padded(ids: list[int], steps: int) -> list[int]:
    return (ids + [PAD] * steps)[:steps]


def forced_row(target: list[int], steps: int) -> tuple[list[int], list[int], int]:
    kept = target[: steps - 1]
    return padded([BOS, *kept], steps), padded([*kept, EOS], steps), len(kept) + 1


def state_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"outputs": nd.array([[[1]], [[2]], [[3]]]), "lengths": nd.array([1])}
    for lengths in [2, 1], [4, 1, 3], [2, 5, 5, 1]:
        yield {"outputs": normal(rng, 5, len(lengths), 2), "lengths": nd.array(lengths)}


def at_steps(outputs: NDArray, steps: NDArray) -> NDArray:
    return nd.SequenceLast(outputs, (steps + 1).clip(1, len(outputs)), use_sequence_length=True)


def favours_the_next_id(Y: NDArray, state: list[NDArray]) -> tuple[NDArray, list[NDArray]]:
    """A decoder whose state is its logits: they halve, and the id after the input's gains 2."""
    if Y.ndim != 2:
        raise WrongAnswer(f"The decoder takes ids (batch, steps), and was given {Y.shape}.")
    [h], outputs = state, []
    size = h.shape[1]
    for ids in Y.asnumpy().T:
        h = h / 2 + 2 * nd.one_hot(nd.array((ids + 1) % size, h.context), size)
        outputs.append(h)
    return nd.stack(*outputs, axis=1), [h]


def sampling_cases(rng: np.random.Generator) -> Iterator[Case]:
    def case(h: Any, targets: list[list[int]], own: Any) -> Case:
        width = len(own[0]) + 1
        return {
            "decoder": favours_the_next_id,
            "state": [nd.array(h)],
            "Y": nd.array([padded([BOS, *target, EOS], width) for target in targets]),
            "Y_len": nd.array([len(target) + 2 for target in targets]),
            "own": nd.array(own),
        }

    yield case([[0, 0, 0, 0]], [[3]], [[0, 0]])
    yield case([[0, 0, 0, 0]], [[3]], [[1, 0]])
    yield case([[0, 0, 0, 0]], [[3]], [[0, 0, 0]])
    yield case([[600, 0, 0, 0]], [[3]], [[0, 0]])  # the label's probability rounds to 0
    for own in [[0, 1, 0, 1], [1, 0, 0, 1]], [[1, 1, 0, 0, 1], [0, 1, 1, 0, 0], [1, 0, 1, 1, 0]]:
        targets = [rng.integers(3, 7, len(own[0]) - 1 - row).tolist() for row in range(len(own))]
        yield case(3 * rng.standard_normal((len(own), 7)), targets, own)


def scheduled_loss(
    decoder: Decoder, state: list[NDArray], Y: NDArray, Y_len: NDArray, own: NDArray
) -> NDArray:
    total, tokens = 0, Y[:, 0]
    for t in range(Y.shape[1] - 1):
        logits, state = decoder(tokens.expand_dims(1), state)
        logits, labels = logits[:, 0], Y[:, t + 1]
        losses = -nd.pick(nd.log_softmax(logits), labels)
        total = total + (losses * (Y_len > t + 1)).sum()
        tokens = nd.where(own[:, t], logits.argmax(axis=1), labels)
    return total / (Y_len - 1).sum()


def run_scheduled(
    function: Function, decoder: Decoder, state: list[NDArray], *batch: NDArray
) -> dict[str, Any]:
    results = loss_and_gradients(lambda h: function(decoder, [h], *batch), state[0], of=[0])
    return dict(zip(["the loss", "its gradient for the first state"], results.values()))


EXERCISES = [
    Exercise(
        name="loss_per_token",
        solution=loss_per_token,
        cases=loss_cases,
        mistakes={
            "The padding's losses are in your sum. Zero them first.": (
                variant(loss_per_token, "kept.sum()", "losses.sum()")
            ),
            "You divided by every position, padding included. Divide by the real tokens.": (
                variant(loss_per_token, "mask.sum()", "losses.size")
            ),
            "You divided twice: by the padded length, and then by the tokens.": (
                variant(loss_per_token, "kept.sum()", "kept.mean(axis=1).sum()")
            ),
            "You averaged each sentence, and then the sentences, so a short one's tokens count "
            "for more. Add everything up, and divide once.": variant(
                loss_per_token, "kept.sum() / mask.sum()", "(kept.sum(axis=1) / lengths).mean()"
            ),
            "Your mask takes in the first position of the padding. A row of length n ends at "
            "index n - 1.": lambda losses, lengths: loss_per_token(losses, lengths + 1),
            "You counted the losses that are not 0. A real token's loss can be 0 too, so count "
            "with the lengths.": variant(loss_per_token, "mask.sum()", "(kept > 0).sum()"),
        },
    ),
    Exercise(
        name="teacher_forcing_row",
        solution=forced_row,
        cases=target_cases,
        mistakes={
            "A long target lost its <eos>. Cut the target first, and then add <eos>.": (
                variant(forced_row, "[*kept, EOS]", "[*target, EOS]")
            ),
            "The inputs equal the labels, so the decoder would learn to copy. Start the inputs "
            "with <bos>, one step behind.": variant(forced_row, "[BOS, *kept]", "[*kept, EOS]"),
            "<eos> is a label like any other, so it counts in the length.": (
                variant(forced_row, "len(kept) + 1", "len(kept)")
            ),
            "<eos> is among your inputs, where its label would be padding. Pad both lists from "
            "the same position on.": variant(forced_row, "[BOS, *kept]", "[BOS, *kept, EOS]"),
            "Your length counts the words that were cut off. Count the labels that are left.": (
                variant(forced_row, "len(kept)", "len(target)")
            ),
        },
    ),
    Exercise(
        name="last_valid_state",
        solution=lambda outputs, lengths: at_steps(outputs, lengths - 1),
        cases=state_cases,
        mistakes={
            "That is the last step of the batch, after the padding. Each row ends at its own "
            "length.": lambda outputs, lengths: outputs[-1],
            "You are one step late: a row of length n ends at index n - 1.": at_steps,
            "You took every row at the end of the longest. Each row ends at its own length.": (
                lambda outputs, lengths: outputs[int(lengths.max().asscalar()) - 1]
            ),
        },
    ),
    Exercise(
        name="scheduled_sampling",
        solution=scheduled_loss,
        cases=sampling_cases,
        run=run_scheduled,
        mistakes={
            "The decoder always reads the true token, which is teacher forcing. Where `own` is "
            "1, feed it its own prediction.": variant(scheduled_loss, "own[:, t]", "0 * own[:, t]"),
            "You have `own` the wrong way round. A 1 means the decoder's own prediction.": (
                variant(scheduled_loss, "own[:, t]", "1 - own[:, t]")
            ),
            "You read `own` one step late. Its column t is about the prediction made at step t.": (
                variant(scheduled_loss, "own[:, t]", "own[:, min(t + 1, own.shape[1] - 1)]")
            ),
            "Every step starts from the first state. Hand on the state that the decoder returns.": (
                variant(scheduled_loss, "logits, state =", "logits, _ =")
            ),
            "The padding's losses are in your sum. Mask each step's losses with the lengths.": (
                variant(scheduled_loss, " * (Y_len > t + 1)", "")
            ),
            "You took `Y_len` for the number of labels. It counts <bos> too, which is no label.": (
                lambda decoder, state, Y, Y_len, own: scheduled_loss(
                    decoder, state, Y, Y_len + 1, own
                )
            ),
            "You divided by too many tokens. `Y_len` counts <bos>, which is no label.": (
                variant(scheduled_loss, "(Y_len - 1)", "Y_len")
            ),
            "The loss is right, but only the first step's gradient reaches the encoder. Do not "
            "detach the state within a sentence.": variant(
                scheduled_loss, "1), state)", "1), [state[0].detach()] if t else state)"
            ),
            NOT_FINITE: variant(scheduled_loss, "log_softmax(logits)", "softmax(logits).log()"),
        },
    ),
]
