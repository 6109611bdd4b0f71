"""An autoregressive LSTM whose output is a distribution, in the manner of DeepAR."""

from collections.abc import Sequence
from typing import Any

from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.forecasting.distributions import Gaussian, StudentT
from d2lib.runtime.engine.fused_rnn import run_layers, zero_state
from d2lib.runtime.engine.operators import operators, shape_of
from d2lib.runtime.errors import InputError, one_of, whole_number
from d2lib.runtime.limits import layer_width

# Each with the number of its parameters.
DISTRIBUTIONS: dict[str, tuple[Any, int]] = {"gaussian": (Gaussian, 2), "student-t": (StudentT, 3)}


class DeepAR(gluon.Block):
    """Reads a series, and gives a distribution for the value after each step.

    After Salinas, Flunkert, Gasthaus and Januschowski (2020). A forecast rests on the last
    `history_length` values, which is `context + max(lags) - 1`.

    Args:
        num_hiddens: The size of the LSTM.
        lags: How far before a value its inputs lie. Include the length of a season.
        context: The steps that the LSTM reads before it forecasts.
        distribution: "student-t" or "gaussian".
    """

    def __init__(
        self,
        num_hiddens: int = 24,
        *,
        lags: Sequence[int] = (1, 2, 3, 6, 12),
        context: int = 48,
        distribution: str = "student-t",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not hasattr(lags, "__len__") or not len(lags):
            raise InputError(f"lags must list one or more steps, such as (1, 7), not {lags!r}.")
        self.lags = sorted({whole_number("Each lag", lag) for lag in lags})
        self.history_length = whole_number("context", context, least=2) + self.lags[-1] - 1
        distribution = one_of("distribution", distribution, DISTRIBUTIONS)
        self.family, self.num_outputs = DISTRIBUTIONS[distribution]
        num_hiddens = layer_width("num_hiddens", num_hiddens)
        with self.name_scope():
            self.lstm = gluon.rnn.LSTM(num_hiddens, layout="NTC", input_size=len(self.lags) + 1)
            self.head = gluon.nn.Dense(self.num_outputs, flatten=False, in_units=num_hiddens)
            # The typical step of the training series. It is 0 until the first training.
            self.unit = self.params.get(
                "unit", shape=(1,), dtype="float64", init="zeros", grad_req="null"
            )

    def scaling(self, history: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The centre, the spread and the size of each row of `history`. Each is (batch, 1).

        The network sees `(value - centre) / spread`, and `size` tells it what that hides. Use
        float64: in float32, a series near a billion could only move in steps of 64.
        """
        centre = history.mean(axis=1, keepdims=True)
        deviation = (history - centre).square().mean(axis=1, keepdims=True).sqrt()
        unit = self.unit.data(history.context)
        spread = deviation + unit  # never 0, even where the history is flat
        return centre, spread, (spread / unit).log().astype("float32")

    def forward(self, values: NDArray, size: NDArray, state: Any = None) -> tuple[Any, Any]:
        """Scaled values (batch, max(lags) - 1 + steps) to distributions (batch, steps) and a state.

        The last distribution is for the value that follows `values`.
        """
        steps, by_step = shape_of(values)[1] - self.lags[-1] + 1, values.transpose()
        starts = (self.lags[-1] - lag for lag in self.lags)
        lagged = [by_step.slice_axis(0, start, start + steps) for start in starts]
        inputs = operators(values).stack(*lagged, size.transpose().tile((steps, 1)), axis=2)
        hidden, state = run_layers(self.lstm, inputs, state or zero_state(self.lstm, inputs))
        outputs = self.head(hidden).transpose((2, 1, 0))  # (parameters, batch, steps)
        change, *others = outputs.split(self.num_outputs, axis=0, squeeze_axis=True)
        # Predicting the change makes the naive forecast the starting point of training.
        mean = values.slice_axis(1, -steps, None) + change
        return self.family.from_outputs(mean, *others), state
