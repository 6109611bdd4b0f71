"""An autoregressive LSTM whose output is a distribution, in the manner of DeepAR."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.forecasting.distributions import Gaussian, NegativeBinomial, StudentT
from d2lib.runtime.engine.fused_rnn import run_layers, zero_state
from d2lib.runtime.engine.operators import operators, shape_of
from d2lib.runtime.errors import InputError, one_of, whole_number
from d2lib.runtime.limits import layer_width

DISTRIBUTIONS: dict[str, Any] = {"gaussian": Gaussian, "student-t": StudentT}
DISTRIBUTIONS |= {"negative-binomial": NegativeBinomial, "auto": StudentT}
COUNTS = -1  # the `unit` of a model of counts, which are not measured in any


class DeepAR(gluon.Block):
    """Reads a series, and gives a distribution for the value after each step.

    After Salinas, Flunkert, Gasthaus and Januschowski (2020). A forecast rests on the last
    `history_length` values, which is `context + max(lags) - 1`.

    Args:
        num_hiddens: The size of the LSTM.
        lags: How far before a value its inputs lie. Include the length of a season.
        context: The steps that the LSTM reads before it forecasts.
        distribution: "student-t", "gaussian" or "negative-binomial". With "auto", the first
            training takes the negative binomial for counts, and otherwise Student's t.
    """

    def __init__(
        self,
        num_hiddens: int = 24,
        *,
        lags: Sequence[int] = (1, 2, 3, 6, 12),
        context: int = 48,
        distribution: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not hasattr(lags, "__len__") or not len(lags):
            raise InputError(f"lags must list one or more steps, such as (1, 7), not {lags!r}.")
        self.lags = sorted({whole_number("Each lag", lag) for lag in lags})
        self.history_length = whole_number("context", context, least=2) + self.lags[-1] - 1
        self.distribution = one_of("distribution", distribution, DISTRIBUTIONS)
        self.family = DISTRIBUTIONS[distribution]
        self.num_outputs = len(fields(self.family))
        num_hiddens = layer_width("num_hiddens", num_hiddens)
        with self.name_scope():
            self.lstm = gluon.rnn.LSTM(num_hiddens, layout="NTC", input_size=len(self.lags) + 1)
            self.head = gluon.nn.Dense(self.num_outputs, flatten=False, in_units=num_hiddens)
            # The typical step of the training series. It is 0 until the first training.
            self.unit = self.params.get(
                "unit", shape=(1,), dtype="float64", init="zeros", grad_req="null"
            )

    def set_unit(self, unit: float) -> None:
        """Record the series' typical step, or `COUNTS`. That settles an "auto" distribution."""
        self.unit.set_data(nd.array([unit], dtype="float64"))
        self.family = NegativeBinomial if unit == COUNTS else DISTRIBUTIONS[self.distribution]

    def load_parameters(self, *args: Any, **kwargs: Any) -> None:
        super().load_parameters(*args, **kwargs)
        self.set_unit(self.unit.list_data()[0].asscalar())

    def scaling(self, history: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The centre, the spread and the size of each row of `history`. Each is (batch, 1).

        The network sees `(value - centre) / spread`, and `size` tells it what that hides. Use
        float64: in float32, a series near a billion could only move in steps of 64.
        """
        centre = history.mean(axis=1, keepdims=True)
        if self.family is NegativeBinomial:  # a count stays whole, so `forward` scales it itself
            return 0 * centre, 0 * centre + 1, (centre.relu() + 0.1).log().astype("float32")
        deviation = (history - centre).square().mean(axis=1, keepdims=True).sqrt()
        unit = self.unit.data(history.context)
        spread = deviation + unit  # never 0, even where the history is flat
        return centre, spread, (spread / unit).log().astype("float32")

    def forward(self, values: NDArray, size: NDArray, state: Any = None) -> tuple[Any, Any]:
        """Scaled values (batch, max(lags) - 1 + steps) to distributions (batch, steps) and a state.

        The last distribution is for the value that follows `values`.
        """
        steps, by_step = shape_of(values)[1] - self.lags[-1] + 1, values.transpose()
        if self.family is NegativeBinomial:
            by_step = (
                operators(values).broadcast_div(by_step.relu(), size.transpose().exp()).log1p()
            )
        starts = (self.lags[-1] - lag for lag in self.lags)
        lagged = [by_step.slice_axis(0, start, start + steps) for start in starts]
        inputs = operators(values).stack(*lagged, size.transpose().tile((steps, 1)), axis=2)
        hidden, state = run_layers(self.lstm, inputs, state or zero_state(self.lstm, inputs))
        outputs = self.head(hidden).transpose((2, 1, 0))  # (parameters, batch, steps)
        change, *others = outputs.split(self.num_outputs, axis=0, squeeze_axis=True)
        if self.family is NegativeBinomial:
            return self.family.from_outputs(change, others[0], size.exp().tile((1, steps))), state
        # Predicting the change makes the naive forecast the starting point of training.
        mean = values.slice_axis(1, -steps, None) + change
        return self.family.from_outputs(mean, *others), state
