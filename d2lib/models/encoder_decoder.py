"""The interface of every translation model: read the source, then write the target."""

from typing import Any

from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.graph import guard


class Encoder(gluon.Block):
    """Reads the source."""

    def forward(self, X: NDArray, *args: Any) -> Any:
        """Ids (batch, steps), then their valid lengths, to whatever the decoder needs."""
        raise NotImplementedError


class Decoder(gluon.Block):
    """Gives the next token's logits. One call on a whole target equals one for each step."""

    def init_state(self, enc_outputs: Any, *args: Any) -> Any:
        """The encoder's outputs, then the source's valid lengths, to the first state."""
        raise NotImplementedError

    def forward(self, X: NDArray, state: Any) -> tuple[NDArray, Any]:
        """Ids (batch, steps) to logits (batch, steps, vocab), and the state after them."""
        raise NotImplementedError

    def select(self, state: Any, rows: NDArray) -> Any:
        """The state of these rows of the batch, which may repeat. Only beam search needs it."""
        raise InputError(
            f"Beam search needs {type(self).__name__}.select(state, rows): take those rows along "
            "the batch axis of each array in the state."
        )

    def pad_source(self, state: Any) -> Any:
        """A first state whose source has a round length, so that few graphs serve all sentences."""
        return state


class EncoderDecoder(gluon.Block):
    """`model(X, Y_input, X_valid_len, Y_valid_len)` gives logits (batch, steps, vocab), state.

    The target's lengths change nothing: its padding comes last, and no step sees a later one.
    """

    def __init__(self, encoder: gluon.Block, decoder: gluon.Block, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder, self.decoder = encoder, decoder

    def begin(self, X: NDArray, X_valid_len: NDArray | None = None) -> Any:
        """The decoder's first state for the source X (batch, steps)."""
        return self.decoder.init_state(self.encoder(X, X_valid_len), X_valid_len)

    def forward(
        self,
        X: NDArray,
        Y_input: NDArray,
        X_valid_len: NDArray | None = None,
        Y_valid_len: NDArray | None = None,
    ) -> tuple[NDArray, Any]:
        require_same_batch(X, Y_input)
        return self.decoder(Y_input, self.begin(X, X_valid_len))


@guard
def require_same_batch(sources: NDArray, targets: NDArray) -> None:
    if len(sources) != len(targets):
        raise InputError(f"The batch has {len(sources)} sources but {len(targets)} targets.")
