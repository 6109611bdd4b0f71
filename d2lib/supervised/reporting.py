"""The figures that `train` keeps and prints."""

import time
from collections.abc import Sequence
from copy import deepcopy

from mxnet import autograd
from mxnet.metric import EvalMetric
from mxnet.ndarray import NDArray

from d2lib.runtime.console import say
from d2lib.supervised.workers import Workers
from d2lib.training.history import History
from d2lib.training.progress import epoch_line


class Report:
    """Follows an epoch's training batches, and closes it with one line. Only rank 0 prints."""

    def __init__(
        self,
        metrics: Sequence[EvalMetric],
        workers: Workers,
        print_batches: int | None,
        throughput: bool,
        verbose: bool,
    ) -> None:
        self.metrics, self.workers = metrics, workers
        self.print_batches, self.throughput = print_batches, throughput
        self.speaks = verbose and workers.rank == 0

    def begin_epoch(self) -> None:
        for metric in self.metrics:
            metric.reset()
        self.batches, self.loss, self.count, self.start = 0, 0.0, 0, time.perf_counter()

    def add_batch(self, parts: Sequence[tuple[NDArray, NDArray, NDArray]]) -> None:
        """Each part is the outputs, the labels and the summed loss on one context."""
        with autograd.pause():
            for outputs, labels, loss in parts:
                for metric in self.metrics:
                    metric.update([labels], [outputs])
                self.loss += float(loss.asscalar())
                self.count += len(labels)
            self.batches += 1
            if self.print_batches and self.batches % self.print_batches == 0:
                loss, count = self.workers.total(self.loss, self.count)
                speed = f"{count / (time.perf_counter() - self.start):.0f} samples/sec"
                start = f"batch {self.batches}, loss {loss / count:.4f}"
                self._say(", ".join([start, *_written(self.so_far()), speed]))

    def so_far(self) -> dict[str, float]:
        """The metrics of this epoch's training batches, over all workers."""
        figures = {}
        for metric in self.metrics:
            if self.workers.count > 1:
                metric = deepcopy(metric)
                totals = self.workers.total(float(metric.sum_metric), metric.num_inst)
                metric.sum_metric, metric.num_inst = totals
            figures[f"train {metric.name}"] = float(metric.get()[1])
        return figures

    def end_epoch(self, history: History, figures: dict[str, float]) -> None:
        speed = history.counts[-1] / history.seconds[-1]
        for name, value in {**figures, "samples/sec": speed}.items():
            history.metrics.setdefault(name, []).append(value)
        shown = _written(figures)
        if not self.metrics:
            shown += [f"test loss {loss:.4f}" for loss in history.valid_losses[-1:]]
        line = epoch_line(history, measure="loss {:.4f}".format, figures=shown)
        self._say(line + f", {speed:.0f} samples/sec" * self.throughput)

    def _say(self, line: str) -> None:
        if self.speaks:
            say(line)


def _written(figures: dict[str, float]) -> list[str]:
    return [f"{name} {value:.3f}" for name, value in figures.items()]
