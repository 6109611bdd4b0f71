"""A trained text classifier: what `d2lib classify` and `evaluate` run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.data.files import Source
from d2lib.data.texts.labelled import Example, label_key
from d2lib.data.tokens.sentences import tokenize
from d2lib.data.tokens.vocab import Vocab
from d2lib.metrics.confusion import confusion_matrix
from d2lib.models.naive_bayes import NaiveBayes
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.bases import open_base, place_of
from d2lib.recipes.classification.settings import ClassifierSettings, make_classifier
from d2lib.recipes.run import Trained, load_run
from d2lib.runtime.console import listed, warn
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import Checkpoint, load_checkpoint
from d2lib.training.history import History

ROWS_AT_ONCE = 64


@dataclass(repr=False, kw_only=True)
class Classifier(Trained):
    """A trained `.model`, with its `.labels` and the naive Bayes `.baseline` of the same examples.

    If training gave a network that is clearly worse than that baseline, `.model` is the baseline,
    and the network is `.set_aside`. Just after training, it has its `.valid_examples`.
    """

    kind = "classifier"
    labels: list[str]
    vocab: Vocab  # the words of the baseline, and of a model from scratch
    baseline: NaiveBayes
    encode: Callable[[str], list[int]]  # a text's ids for the model, cut at `max_len`
    base: Pretrained | None = None  # the BERT that it started from
    set_aside: gluon.Block | None = None
    valid_examples: Sequence[Example] = ()

    @property
    def stored(self) -> gluon.Block:
        return _both(self.network, self.baseline)

    @property
    def network(self) -> gluon.Block:
        """The network that was trained, whether or not it is the `.model` that answers."""
        return self.set_aside if self.model is self.baseline else self.model

    def blank(self) -> gluon.Block:
        sizes = len(self.vocab), len(self.labels)
        return _both(make_classifier(self.settings, *sizes, self.base), NaiveBayes(*sizes))

    def checkpoint(self, folder: Path) -> Checkpoint:
        saved = super().checkpoint(folder)
        saved.vocabs["answers_by_baseline"] = self.model is self.baseline
        if self.base:
            saved.vocabs["base"] = saved.vocabs["base"] | place_of(self.base, folder)
        return saved

    def take_the_better(self) -> "Classifier":
        """Let the baseline answer, if the run has found its network clearly worse."""
        if self.vocabs.get("answers_by_baseline"):
            self.set_aside, self.model = self.network, self.baseline
        return self

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, labels)."""
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("texts must be a list of strings.")
        if self.model is self.baseline:
            return self.baseline_probabilities(texts)
        rows = list(map(self.encode, texts))
        if cut := sum(len(row) == self.settings.max_len for row in rows):
            warn(f"Only the first {self.settings.max_len} tokens of {cut} long text(s) are read.")
        return predict(self.model, rows)

    def baseline_probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return predict(self.baseline, [self.vocab[tokenize(text)] for text in texts])

    def classify(self, text: Any) -> Any:
        """The likeliest label of a text and its probability, or a list of them for a list."""
        rows = self.probabilities([text] if isinstance(text, str) else list(text))
        found = [(self.labels[row.argmax()], float(row.max())) for row in rows]
        return found[0] if isinstance(text, str) else found

    def evaluate(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The `accuracy` on (text, label) pairs, beside those of `naive_bayes` and the `majority`.

        `confusion[i][j]` counts the texts of `labels[i]` that got `labels[j]`.
        """
        texts, classes = self.texts_and_classes(examples)
        probabilities = self.probabilities(texts)
        counted = self.baseline_probabilities(texts)
        guesses, usual = probabilities.argmax(axis=1), self.baseline.log_prior.list_data()[0]
        accuracy = float(np.mean(guesses == classes))
        return {
            "accuracy": accuracy,
            "standard_error": (accuracy * (1 - accuracy) / len(texts)) ** 0.5,
            "naive_bayes": float(np.mean(counted.argmax(axis=1) == classes)),
            "majority": float(np.mean(usual.asnumpy().argmax() == classes)),
            "texts": len(texts),
            "labels": self.labels,
            "confusion": confusion_matrix(classes, guesses, len(self.labels)).tolist(),
        }

    def texts_and_classes(self, examples: Sequence[Example]) -> tuple[list[str], np.ndarray]:
        """The examples' texts, and the indices of their labels."""
        texts, labels = zip(*checked_examples(examples))
        indices = {label_key(label): i for i, label in enumerate(self.labels)}
        classes = {label: indices.get(label_key(label)) for label in set(labels)}
        if new := sorted(label for label, index in classes.items() if index is None):
            raise InputError(
                f"The classifier has no label {listed(map(repr, new))}. "
                f"It was trained on {listed(map(repr, self.labels))}."
            )
        return list(texts), np.array([classes[label] for label in labels])


def _both(network: gluon.Block, baseline: NaiveBayes) -> gluon.Block:
    both = gluon.Block()
    both.network, both.baseline = network, baseline
    return both


def checked_examples(examples: Any) -> list[Example]:
    """(text, label) pairs, with the labels as strings."""
    is_list = isinstance(examples, list | tuple) and len(examples) > 0
    if not is_list or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in examples
    ):
        raise InputError("examples must be a list of (text, label), as from load_labelled.")
    for i, (_, label) in enumerate(examples):
        if label is None or str(label) == "<NA>" or (isinstance(label, Real) and math.isnan(label)):
            raise InputError(f"examples[{i}] has {label} for its label. Leave such examples out.")
    return [(text, str(label)) for text, label in examples]


def predict(model: Any, rows: Sequence[Any]) -> np.ndarray:
    """The probabilities (rows, classes) of rows of ids. Those of like length go together."""
    found, ctx = np.zeros((len(rows), model.num_classes)), context_of(model)
    for batch in batch_rows(len(rows), ROWS_AT_ONCE, shuffle=False, lengths=list(map(len, rows))):
        found[batch] = nd.softmax(model(*padded([rows[i] for i in batch], 0, ctx))).asnumpy()
    return found


def load_classifier(folder: Source, ctx: mx.Context | None = None) -> Classifier:
    """The classifier of a saved run, with the weights of its best epoch."""

    def build(config: dict, vocabs: dict) -> Classifier:
        base = open_base(vocabs["base"], folder) if "base" in vocabs else None
        return build_classifier(config, vocabs, base)

    return load_run(folder, load_checkpoint(folder, Classifier.kind), build, ctx).take_the_better()


def build_classifier(config: dict, vocabs: dict, base: Pretrained | None) -> Classifier:
    """The classifier that a run describes, without its weights."""
    settings, vocab = ClassifierSettings(**config), Vocab.from_list(vocabs["tokens"])
    labels = list(map(str, vocabs["labels"]))
    model = make_classifier(settings, len(vocab), len(labels), base)

    def encode(text: str) -> list[int]:
        if base is None:
            return vocab[tokenize(text)[: settings.max_len]]
        *ids, last = base.tokenizer.encode(text)
        return [*ids[: settings.max_len - 1], last]  # a long text keeps its [SEP]

    return Classifier(
        [],
        History(),
        model=model,
        labels=labels,
        vocab=vocab,
        baseline=NaiveBayes(len(vocab), len(labels)),
        encode=encode,
        base=base,
        settings=settings,
        vocabs=vocabs,
    )
