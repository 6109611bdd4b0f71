"""The exercises on gradient descent: a gradient, the largest and the best rate, and SVRG."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, normal, variant
from d2lib.exercises.values import content, shape_of


def feature_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"X": nd.array([[2, 0], [-2, 0], [0, 1], [0, -1]])}
    for rows, columns in (3, 2), (6, 3), (20, 5):
        yield {"X": normal(rng, rows, columns) + normal(rng, rows, 1)}


def largest_stable_rate(X: NDArray) -> float:
    hessian = nd.dot(X.T, X).asnumpy() / len(X)
    return float(2 / np.linalg.eigvalsh(hessian)[-1])


def batch_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"X": nd.array([[1], [2]]), "y": nd.array([1, 3]), "w": nd.ones((1, 1)), "b": nd.ones(1)}
    for rows, columns in (2, 1), (3, 2), (4, 4), (7, 3):
        X, y = normal(rng, rows, columns), normal(rng, rows)
        yield {"X": X, "y": y, "w": normal(rng, columns, 1), "b": normal(rng, 1)}


def with_shape(function: Function, *arguments: NDArray) -> Any:
    """By content alone, a vector would pass for the column that an update of w needs."""
    result = content(function(*arguments))
    if not isinstance(result, list) or len(result) != 2:
        return result
    return {"the shape of grad_w": shape_of(result[0]), "grad_w": result[0], "grad_b": result[1]}


def gradients(X: NDArray, y: NDArray, w: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    errors = nd.dot(X, w) + b - y.reshape(-1, 1)
    return nd.dot(X.T, errors) / len(X), errors.mean()


def curvature_cases(rng: np.random.Generator) -> Iterator[Case]:
    for curvatures in [1.0, 3.0], [0.2, 4.0], [2.0], [2.0, 9.0, 1.0, 3.0]:
        yield {"curvatures": curvatures}
    for size in 4, 6:
        yield {"curvatures": rng.uniform(0.1, 5, size).round(2).tolist()}


def best_fixed_rate(curvatures: Sequence[float]) -> tuple[float, float]:
    flat, steep = min(curvatures), max(curvatures)
    lr = 2 / (flat + steep)
    return lr, max(abs(1 - lr * curvature) for curvature in curvatures)


def epoch_cases(rng: np.random.Generator) -> Iterator[Case]:
    for epochs in [[[0], [1]]], [[[0], [1]], [[1], [0]]]:
        yield {"X": nd.array([[1], [2]]), "y": nd.array([1, 3]), "epochs": epochs, "lr": 0.1}
    for rows, columns, batches, num_epochs in (4, 2, 2, 1), (7, 3, 3, 3):  # 7 rows are 3 + 2 + 2
        orders = [np.array_split(rng.permutation(rows), batches) for _ in range(num_epochs)]
        X, y = normal(rng, rows, columns), normal(rng, rows)
        yield {"X": X, "y": y, "epochs": content(orders), "lr": 0.2}


def svrg(X: NDArray, y: NDArray, epochs: list[list[list[int]]], lr: float) -> NDArray:
    def gradient(inputs: NDArray, labels: NDArray, w: NDArray) -> NDArray:
        return nd.dot(inputs.T, nd.dot(inputs, w) - labels) / len(inputs)

    w = nd.zeros(X.shape[1])
    for batches in epochs:
        snapshot = w
        full = gradient(X, y, snapshot)
        for rows in batches:
            now, then = (gradient(X[rows], y[rows], point) for point in (w, snapshot))
            w = w - lr * (now - then + full)
    return w


EXERCISES = [
    Exercise(
        name="largest_stable_rate",
        solution=largest_stable_rate,
        cases=feature_cases,
        mistakes={
            "1 / curvature lands on the minimum. Divergence starts at twice that.": (
                variant(largest_stable_rate, "2 /", "1 /")
            ),
            "You took the smallest eigenvalue. The steepest direction diverges first.": (
                variant(largest_stable_rate, "[-1]", "[0]")
            ),
            "The loss is a mean, so divide X.T X by the number of rows.": (
                variant(largest_stable_rate, " / len(X)", "")
            ),
            "You added a column of ones, but this model has no bias.": (
                lambda X: largest_stable_rate(nd.concat(X, nd.ones((len(X), 1)), dim=1))
            ),
            "You took the curvatures along the axes, which are the Hessian's diagonal. The "
            "steepest direction is an eigenvector.": (
                variant(
                    largest_stable_rate, "np.linalg.eigvalsh(hessian)", "sorted(np.diag(hessian))"
                )
            ),
        },
    ),
    Exercise(
        name="linreg_gradient",
        solution=gradients,
        cases=batch_cases,
        run=with_shape,
        mistakes={
            "You summed over the batch. The loss is a mean, so divide by the number of rows.": (
                variant(gradients, " / len(X)", "", "mean", "sum")
            ),
            "Your grad_b is a sum over the batch. Like grad_w, it is a mean.": (
                variant(gradients, "mean", "sum")
            ),
            "Your grad_w is a sum over the batch. Like grad_b, it is a mean.": (
                variant(gradients, " / len(X)", "")
            ),
            "Twice too large: the loss's 1/2 cancels the 2 from the square.": (
                lambda *arguments: [2 * grad for grad in gradients(*arguments)]
            ),
            "The sign is reversed. The error is prediction minus label.": (
                lambda *arguments: [-grad for grad in gradients(*arguments)]
            ),
            "Your prediction leaves out the bias b.": variant(gradients, " + b", ""),
            "(batch, 1) minus (batch,) broadcasts to a square. Reshape y.": (
                variant(gradients, ".reshape(-1, 1)", "")
            ),
            "Your grad_w is a vector, so `w - lr * grad_w` would broadcast to a square. Give it "
            "the shape of w.": variant(gradients, "errors) /", "errors).reshape(-1) /"),
        },
        forbidden=("record", "backward"),
    ),
    Exercise(
        name="best_fixed_rate",
        solution=best_fixed_rate,
        cases=curvature_cases,
        mistakes={
            "That rate suits the steepest direction alone. A higher one helps the flattest.": (
                variant(best_fixed_rate, "2 / (flat + steep)", "1 / steep")
            ),
            "That is the limit, where the steepest direction bounces for ever.": (
                variant(best_fixed_rate, "flat + steep", "steep")
            ),
            "Only the smallest and the largest curvature matter, not the mean of all.": (
                variant(best_fixed_rate, "2 / (flat + steep)", "1 / np.mean(curvatures)")
            ),
            "You took the first and the last curvature, but the list is not sorted.": (
                variant(best_fixed_rate, "flat + steep", "curvatures[0] + curvatures[-1]")
            ),
            "Your factor is negative. Return its size.": variant(best_fixed_rate, "lr, ", "lr, -"),
        },
    ),
    Exercise(
        name="svrg",
        solution=svrg,
        cases=epoch_cases,
        mistakes={
            "That is plain SGD. Subtract the batch's gradient at the snapshot, and add the full "
            "gradient there.": variant(svrg, " - then + full", ""),
            "The two gradients of a batch cancel, so every step is the epoch's full gradient. Does "
            "`w -= ...` change your snapshot too? Then make it a copy.": (
                variant(svrg, "now - then + ", "")
            ),
            "Your snapshot stays at the first weights. Take a new one, and its full gradient, at "
            "the start of each epoch.": variant(svrg, "snapshot = w", "snapshot = 0 * w"),
            "You took a new snapshot and full gradient for every batch, which is full-batch "
            "descent. Take them once in an epoch.": (
                variant(svrg, "now - then + full", "gradient(X, y, w)")
            ),
            "You divided a batch's gradient by the number of all rows. Use the batch's size.": (
                variant(svrg, "len(inputs)", "len(X)")
            ),
            "Your gradients are sums over the rows. The loss is a mean.": (
                variant(svrg, " / len(inputs)", "")
            ),
        },
    ),
]
