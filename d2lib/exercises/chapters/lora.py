"""The exercises on LoRA and instruction tuning."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from mxnet import init, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, normal, variant
from d2lib.exercises.gradients import with_gradients
from d2lib.exercises.values import content
from d2lib.runtime.engine.gluon_internals import named_parameters


def layer_cases(rng: np.random.Generator) -> Iterator[Case]:
    for batch, outputs, inputs, rank, scale in (1, 2, 2, 1, 2), (2, 3, 3, 2, 0.5), (3, 4, 5, 2, 2):
        yield {
            "G": normal(rng, batch, outputs),
            "W": normal(rng, outputs, inputs),
            "A": normal(rng, rank, inputs),
            "B": normal(rng, outputs, rank),
            "scale": scale,
        }


def input_gradient(G: NDArray, W: NDArray, A: NDArray, B: NDArray, scale: float) -> NDArray:
    return nd.dot(G, W) + scale * nd.dot(nd.dot(G, B), A)


def change_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"change": np.array([[3.0, 0.0], [0.0, 5.0]]), "rank": 1, "scale": 2.0}
    for shape, rank, scale in ((3, 3), 2, 2.0), ((3, 5), 1, 0.5), ((6, 4), 3, 4.0):
        while True:  # until the cut falls between two singular values that are well apart
            change = rng.standard_normal(shape).round(2)
            if -np.diff(np.linalg.svd(change, compute_uv=False))[rank - 1] > 0.3:
                break
        yield {"change": change, "rank": rank, "scale": scale}


def nearest_adapter(
    change: np.ndarray, rank: int, scale: float, *, power: int = 1, smallest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The truncated SVD. Each keyword makes one mistake."""
    U, S, Vt = np.linalg.svd(change, full_matrices=False)
    kept = slice(-rank, None) if smallest else slice(rank)
    return Vt[kept], U[:, kept] * S[kept] ** power / scale


def adapter_product(function: Function, change: np.ndarray, rank: int, scale: float) -> Any:
    """Many pairs of factors are right, and all have the same product."""
    A, B = function(change, rank, scale)
    A, B = (np.array(content(factor)) for factor in (A, B))
    wanted = (rank, change.shape[1]), (len(change), rank)
    if (A.shape, B.shape) != wanted:
        raise WrongAnswer(f"A and B must have the shapes {wanted}, and have {A.shape, B.shape}.")
    return scale * B @ A


def turn_cases(rng: np.random.Generator) -> Iterator[Case]:
    header, end = [1, 4], 2
    question, answer = [1, 3, 7, 8, end], [*header, 9, 6, end]
    for ids in (
        question + answer,
        question + answer + question + answer,
        [1, 3, 4, 7, end, *answer],  # the user writes the word that ends the header
        question + answer + question + answer[:-1],  # the last answer is cut short
        question,
        answer,  # the header comes first
        [1, 3, 7, end, 1, *answer],  # a false start just before the header
        [*header, end, *question],  # an empty answer
    ):
        yield {"ids": list(ids), "header": list(header), "end": end}
    words = [rng.integers(6, 10, size).tolist() for size in rng.integers(1, 9, 2)]
    yield {"ids": [1, 3, 5, *words[0], 0, 1, 4, 5, *words[1], 0, 5], "header": [1, 4, 5], "end": 0}


def answer_mask(
    ids: list[int], header: list[int], end: int, *, with_end: bool = True, once: bool = False
) -> list[int]:
    """1 from after each `header` to the next `end`. Each keyword makes one mistake."""
    mask, inside = [], False
    for t, token in enumerate(ids):
        mask.append(int(inside and (with_end or token != end)))
        if inside:
            inside = token != end
        elif not (once and any(mask)):
            inside = ids[: t + 1][-len(header) :] == header
    return mask


def without_the_unfinished(ids: list[int], header: list[int], end: int) -> list[int]:
    return [inside * (end in ids[t:]) for t, inside in enumerate(answer_mask(ids, header, end))]


def dora_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {
        "W": nd.array([[3, 0], [0, 1]]),
        "scale": 2,
        "trained": {"A": nd.array([[0, 2]]), "B": nd.array([[1], [0]]), "g": nd.array([10, 2])},
        "X": nd.array([[1, 1]]),
    }
    for batch, m, n, rank, scale in (2, 3, 3, 1, 0.5), (3, 3, 5, 2, 2):
        trained = {"A": normal(rng, rank, n), "B": normal(rng, m, rank), "g": normal(rng, m)}
        yield {
            "W": normal(rng, m, n),
            "scale": scale,
            "trained": trained,
            "X": normal(rng, batch, n),
        }


class DoRA(nn.Block):
    def __init__(self, W: NDArray, rank: int, scale: float) -> None:
        super().__init__()
        m, n = W.shape
        self.W, self.scale = W, scale
        self.A = self.params.get("A", shape=(rank, n), init=init.Uniform())
        self.B = self.params.get("B", shape=(m, rank), init=init.Zero())
        self.g = self.params.get("g", shape=(m,), init=init.Constant(W.norm(axis=1)))

    def merged(self) -> NDArray:
        V = self.W + self.scale * nd.dot(self.B.data(), self.A.data())
        return self.g.data().expand_dims(1) * V / V.norm(axis=1, keepdims=True)

    def forward(self, X: NDArray) -> NDArray:
        return nd.dot(X, self.merged().T)


def run_dora(
    make: Function, W: NDArray, scale: float, trained: dict[str, NDArray], X: NDArray
) -> dict[str, Any]:
    """Look at how the layer starts, and then run it with the parameters in `trained`."""
    layer = make(W, len(trained["A"]), scale)
    if not isinstance(layer, nn.Block):
        raise WrongAnswer("Your class must inherit from nn.Block.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an answer may have initialised itself, as LoRA does
        layer.initialize()
    params = {n: p for n, p in sorted(named_parameters(layer).items()) if p.grad_req != "null"}
    shapes, wanted = ({n: array.shape for n, array in d.items()} for d in (params, trained))
    if shapes != wanted:
        raise WrongAnswer(f"The parameters to train must be {wanted}, and are {shapes}.")
    results = {
        "whether A starts at 0": not params["A"].data().asnumpy().any(),
        "whether B starts at 0": not params["B"].data().asnumpy().any(),
        "g at the start": params["g"].data().asnumpy(),
    }
    for name, param in params.items():
        param.set_data(trained[name])
    results["the merged matrix"] = content(layer.merged())
    results |= with_gradients(layer, X)
    return results | {f"the gradient for {name}": param.grad() for name, param in params.items()}


EXERCISES = [
    Exercise(
        name="lora_input_gradient",
        solution=input_gradient,
        cases=layer_cases,
        forbidden=("backward", "record"),
        mistakes={
            "You left out W. A frozen layer gets no gradient, but it still passes one on.": (
                lambda G, W, A, B, scale: input_gradient(G, 0 * W, A, B, scale)
            ),
            "You left out the adapter. The input is used twice, and the two gradients add up.": (
                lambda G, W, A, B, scale: nd.dot(G, W)
            ),
            "You left out the scale, which multiplies the adapter's gradient too.": (
                lambda G, W, A, B, scale: input_gradient(G, W, A, B, 1)
            ),
            "You scaled both paths. Only the adapter's output is multiplied by the scale.": (
                lambda G, W, A, B, scale: scale * input_gradient(G, W, A, B, 1)
            ),
        },
    ),
    Exercise(
        name="nearest_adapter",
        solution=nearest_adapter,
        cases=change_cases,
        run=adapter_product,
        compared="the change that your factors make, scale * B @ A",
        mistakes={
            "The layer multiplies B A by the scale, so divide one factor by it.": (
                lambda change, rank, scale: nearest_adapter(change, rank, 1)
            ),
            "You left out the singular values. One of the factors must carry them.": (
                partial(nearest_adapter, power=0)
            ),
            "Both factors carry the singular values, so their product has them squared.": (
                partial(nearest_adapter, power=2)
            ),
            "You kept the smallest singular values. NumPy returns the largest first.": (
                partial(nearest_adapter, smallest=True)
            ),
            "You divided by the scale twice. Divide only one of the factors.": (
                lambda change, rank, scale: nearest_adapter(change, rank, scale**2)
            ),
            "You took the columns of NumPy's third result. It is V transposed, so take its rows.": (
                variant(nearest_adapter, ", full_matrices=False", "", "Vt[kept]", "Vt.T[kept]")
            ),
            "You returned B first. The order is A, B.": (
                lambda change, rank, scale: nearest_adapter(change, rank, scale)[::-1]
            ),
        },
    ),
    Exercise(
        name="answer_mask",
        solution=answer_mask,
        cases=turn_cases,
        mistakes={
            "The end of an answer counts too, or the model would never learn to stop.": (
                partial(answer_mask, with_end=False)
            ),
            "You marked only the first answer. Go on looking for headers after its end.": (
                partial(answer_mask, once=True)
            ),
            "You matched only the header's last id, which other turns may hold too.": (
                lambda ids, header, end: answer_mask(ids, header[-1:], end)
            ),
            "Your mask is one place early. Mark the answer's own tokens, not those before them.": (
                lambda ids, header, end: [*answer_mask(ids, header, end)[1:], 0]
            ),
            "You left out the last answer, which was cut short. It runs to the end of the ids.": (
                without_the_unfinished
            ),
        },
    ),
    Exercise(
        name="dora_layer",
        solution=DoRA,
        cases=dora_cases,
        run=run_dora,
        atol=1e-4,
        mistakes={
            "A and B both start at 0, so neither ever gets a gradient. Let A be random.": (
                variant(DoRA, "init.Uniform()", "init.Zero()")
            ),
            "B does not start at 0, so training would not start from the pretrained layer.": (
                variant(DoRA, "init.Zero()", "init.Uniform()")
            ),
            "g starts at 1, which changes the pretrained layer. Start it at the lengths of W's "
            "rows.": variant(DoRA, "init.Constant(W.norm(axis=1))", "init.One()"),
            "You divided by the lengths of W's rows. Take those of the sum with the adapter.": (
                variant(DoRA, "V.norm", "self.W.norm")
            ),
            "You normalised the columns. Each row gets the length 1, so take the norm on axis 1.": (
                variant(DoRA, "axis=1, keepdims", "axis=0, keepdims")
            ),
            "You left out the scale, which multiplies B A.": variant(DoRA, "self.scale * ", ""),
            "The output is right, but no gradient passes through the rows' lengths. Compute them "
            "with nd operators, and do not detach them.": variant(
                DoRA, "V.norm", "V.detach().norm"
            ),
        },
    ),
]
