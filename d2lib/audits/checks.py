"""The checks. Each runs the model in two ways that must agree, on ever larger inputs."""

from collections.abc import Iterator
from itertools import product

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd

from d2lib.audits.interfaces import PAD, Probe, Subject
from d2lib.audits.report import Finding
from d2lib.runtime.console import listed
from d2lib.runtime.engine.gluon_internals import has_values, named_blocks, named_parameters

# A true gradient scales with the loss; rounding noise does not. This share tells them apart.
NOISE = 0.02


class Checks:
    """The six checks of one model. `probe` is the input that was tried last."""

    def __init__(
        self, subject: Subject, num_ids: int, max_steps: int, tolerance: float, seed: int
    ) -> None:
        self.subject, self.num_ids = subject, num_ids
        self.num_classes = num_ids
        self.max_steps, self.tolerance = max_steps, tolerance
        self.rng = np.random.default_rng(seed)
        self.probe = self._draw([1], 1)

    def scores(self) -> Finding:
        for probe in self._draw([1], 1), self._draw([self.max_steps], self.max_steps):
            logits = self._run(probe)
            self.num_classes = min(self.num_ids, logits.shape[-1])
            if self.subject.has_steps:  # its outputs are its inputs too
                self.num_ids = self.num_classes
            if not np.isfinite(logits).all():
                return self._fault(
                    "scores",
                    "They hold NaN or infinity.",
                    "Look for a division by zero, the log of zero, or a softmax over nothing.",
                )
            if self._gap(logits, self._run(probe)):
                return self._fault(
                    "scores",
                    "The same input gives other logits the second time.",
                    "Look for dropout that stays on outside training, or for a cache or a state "
                    "that is kept in the model between calls.",
                )
        if (logits >= 0).all() and np.allclose(logits.sum(axis=-1), 1, atol=1e-4):
            return self._fault(
                "scores",
                "They are probabilities, so the loss would apply softmax a second time.",
                "Return the logits from before the softmax, or their log_softmax.",
            )
        return Finding("scores", True)

    def future(self) -> Finding:
        if not self.subject.has_steps:
            return Finding("future", None, "A classifier may read its whole text.")
        for training, steps in product([False, True], range(2, self.max_steps + 1)):
            probe = self._draw([steps - 1], steps)
            logits = self._run(probe, training)
            if training and self._gap(logits, self._run(probe, training)):
                break  # noise that a seed does not fix: the two runs cannot be compared
            changed = probe.target.copy()
            changed[0, -1] = changed[0, -1] % (self.num_ids - 1) + 1
            other = self._run(Probe(probe.source, changed), training)
            if gap := self._gap(logits[:, :-1], other[:, :-1]):
                self.probe = probe
                return self._fault(
                    "future",
                    f"{'In' if training else 'Outside'} training, changing the last token to "
                    f"{changed[0, -1]} moves the logits of earlier steps by {gap:.2g}.",
                    "Look for a causal mask that is missing, shifted, applied after the softmax "
                    "or only in training; a bidirectional layer; or a mean over time.",
                )
        return Finding("future", True)

    def padding(self) -> Finding:
        if not self.subject.has_source:
            return Finding("padding", None, "A language model's batches have no padding.")
        for steps, count, side in product(self._sizes(), [1, 3], ["source", "target"]):
            probe = self._draw([steps], steps)
            if steps + count <= self.max_steps:
                plain, padded = self._run(probe), self._run(probe.padded(side, count))
                if gap := self._gap(plain, padded[:, :steps]):
                    return self._fault(
                        "padding",
                        f"Padding after the {side} (id {PAD}) moves the logits by {gap:.2g}.",
                        "Look for a final state that is taken after the padding, a backward layer "
                        "that starts in it, a mean that counts it, or a mask that is missing or "
                        "applied after the softmax."
                        if side == "source"
                        else "Padding comes last, so the decoder is reading later steps.",
                    )
        return Finding("padding", True)

    def batch(self) -> Finding:
        for rows, steps in product([2, 3], self._sizes()):
            probe = self._draw([steps] + [max(steps - i, 1) for i in range(1, rows)], steps)
            # Each row keeps its padding, so that a padding fault is not blamed on the batch.
            alone = np.concatenate([self._run(probe.row(i)) for i in range(rows)])
            if gap := self._gap(alone, self._run(probe)):
                return self._fault(
                    "batch",
                    f"Run together, {rows} samples get logits {gap:.2g} off what each gets alone.",
                    "Look for lengths or masks copied to the heads with tile in place of repeat, "
                    "a reshape where a transpose belongs, or a sum or softmax over the batch axis.",
                )
        return Finding("batch", True)

    def stepwise(self) -> Finding:
        if not self.subject.has_steps:
            return Finding("stepwise", None, "A classifier answers once.")
        plans = [(1, list(range(1, steps)), steps) for steps in range(2, self.max_steps + 1)]
        plans.append((2, list(range(1, self.max_steps)), self.max_steps))
        if not self.subject.has_source:  # a prompt and then more, as sampling and scoring do
            plans.append((1, [self.max_steps // 2], self.max_steps))
        for rows, cuts, steps in plans:
            probe = self._draw([steps - 1, 1][:rows], steps)
            whole = self._run(probe)
            parts = [part.asnumpy() for part in self.subject.steps(probe, cuts)]
            if gap := self._gap(whole, np.concatenate(parts, axis=1)):
                how = "one token at a time" if len(parts) == steps else "in two pieces"
                return self._fault(
                    "stepwise",
                    f"Fed {how}, its logits are {gap:.2g} off the single pass.",
                    "Look for positions that start again at 0 in each call, a state or cache that "
                    "is not passed on, or a single pass that sees the future.",
                )
        return Finding("stepwise", True)

    def gradients(self) -> Finding:
        params = _learnable(self.subject.model)
        if not params and self.subject.model.collect_params().keys():
            return Finding("gradients", None, "All its parameters are frozen.")
        # A layer that is never called has not even learnt its shape.
        missing = [name for name, param in params.items() if not has_values(param)]
        params = {name: param for name, param in params.items() if name not in missing}
        probe = self._draw([self.max_steps, max(self.max_steps - 2, 1)] * 2, self.max_steps)
        steps = self.max_steps if self.subject.has_steps else 1
        labels = self.rng.integers(self.num_classes, size=(len(probe.target), steps))
        first, second = (self._gradients(params, probe, labels, scale) for scale in (1.0, 0.7))
        broken: list[str] = []
        cancelled: list[str] = []
        idle: list[str] = []
        for name, gradient in first.items():
            if not np.isfinite(gradient).all():
                broken.append(name)
            elif not gradient.any() and not second[name].any():
                missing.append(name)
            elif np.abs(gradient - second[name]).max() > NOISE * np.abs(gradient).max():
                (cancelled if gradient.ndim > 1 else idle).append(name)
        unregistered = list(_unregistered(self.subject.model))
        faults = [
            (broken, "The gradient is NaN or infinite for", "a root, log or division at zero"),
            (missing, "No gradient reaches", "a layer that is never called, or a detach"),
            (
                cancelled,
                "The gradient is only rounding noise for",
                "a term that is the same for every key, and so cancels in the softmax, as the "
                "query does if tanh comes before the sum",
            ),
            (
                unregistered,
                "Gluon does not know of, and will never train,",
                "layers in a plain list or dict: put them in an nn.Sequential",
            ),
        ]
        found = [fault for fault in faults if fault[0]]
        if found:
            detail = " ".join(f"{what} {listed(names, 4)}." for names, what, _ in found)
            return Finding("gradients", False, detail, " ".join(f"Look for {f[2]}." for f in found))
        note = f"Harmless: the effect of {listed(idle, 4)} cancels out, as a key's bias does."
        return Finding("gradients", True, note if idle else "")

    def _gradients(
        self, params: dict[str, gluon.Parameter], probe: Probe, labels: np.ndarray, scale: float
    ) -> dict[str, np.ndarray]:
        """The gradients of `scale` times the cross-entropy, divided by `scale`."""
        self.probe, ctx = probe, self.subject.ctx
        for param in params.values():
            param.zero_grad()
        mx.random.seed(0)
        with autograd.record():
            log_probs = nd.log_softmax(self.subject.full(probe))
            loss = -scale * nd.pick(log_probs, nd.array(labels, ctx))
        loss.backward()
        return {name: param.grad(ctx).asnumpy() / scale for name, param in params.items()}

    def _sizes(self) -> range:
        return range(1, self.max_steps + 1)

    def _draw(self, source_lengths: list[int], steps: int) -> Probe:
        """Random ids other than PAD, each unlike the one before it and the one above it."""

        def ids(width: int) -> np.ndarray:
            choices = self.rng.permutation(np.arange(1, self.num_ids))
            places = np.add.outer(np.arange(len(source_lengths)), np.arange(width))
            return choices[places % len(choices)]

        source = ids(max(source_lengths))
        source[np.arange(source.shape[1]) >= np.array(source_lengths)[:, None]] = PAD
        return Probe(source, ids(steps))

    def _run(self, probe: Probe, training: bool = False) -> np.ndarray:
        self.probe = probe
        if training:
            mx.random.seed(0)  # the same dropout each time
        with autograd.pause(train_mode=training):
            return self.subject.full(probe).asnumpy()

    def _gap(self, wanted: np.ndarray, found: np.ndarray) -> float:
        """The largest difference, or 0 if rounding could explain it."""
        gap = float(np.abs(wanted - found).max())
        return 0.0 if gap <= self.tolerance * np.abs(wanted).max() else gap

    def _fault(self, check: str, detail: str, advice: str) -> Finding:
        return Finding(check, False, detail, advice, self.subject.describe(self.probe))


def _learnable(model: gluon.Block) -> dict[str, gluon.Parameter]:
    """The parameters that are meant to learn, under their paths, such as `decoder.dense.weight`."""
    paths = {id(param): path for path, param in named_parameters(model).items()}
    params = model.collect_params().values()
    return {paths.get(id(p), p.name): p for p in params if p.grad_req != "null"}


def _unregistered(model: gluon.Block) -> Iterator[str]:
    """The attributes that hold layers whose parameters `collect_params` misses."""
    for path, block in named_blocks(model):
        known = set(block.collect_params())
        for name, value in vars(block).items():
            items = value.values() if isinstance(value, dict) else value
            if isinstance(value, list | tuple | dict) and any(
                isinstance(b, gluon.Block) and set(b.collect_params()) - known for b in items
            ):
                yield f"{path}.{name}".lstrip(".")
