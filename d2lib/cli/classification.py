"""`d2lib train-classifier` and `classify`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import Columns, Device, Encoding, Folder, Header, column_choice, context
from d2lib.cli.streams import arriving_lines
from d2lib.runtime.console import say, table

app = typer.Typer()

WIDEST_MATRIX = 20  # labels


@app.command("train-classifier")
def train_classifier(
    source: Annotated[
        str | None,
        Argument(help="A table of texts and labels, a folder for each label, or sst2 (default)."),
    ] = None,
    model: Annotated[str | None, Option(help="bag (default), lstm or transformer.")] = None,
    init: Annotated[str | None, Option(help="Fine-tune this pretrained BERT instead.")] = None,
    valid: Annotated[Path | None, Option(help="Texts to hold out, in place of a tenth.")] = None,
    epochs: Annotated[int | None, Option(help="By default, until it stops improving.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same classifier.")] = None,
    out: Annotated[Path | None, Option(help="Where the run goes; else under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Finish the run in --out.")] = False,
    encoding: Encoding = None,
    header: Header = None,
    columns: Columns = None,
    max_len: Annotated[int | None, Option(help="The most tokens read of a text (256).")] = None,
    num_hiddens: Annotated[int | None, Option(help="The encoder's width (64).")] = None,
    num_layers: Annotated[int | None, Option(help="The encoder's depth (1).")] = None,
    dropout: Annotated[float | None, Option(help="From 0 to below 1.")] = None,
    batch_size: Annotated[int | None, Option(help="Texts in a batch.")] = None,
    lr: Annotated[float | None, Option(help="The learning rate at its peak.")] = None,
    device: Device = None,
) -> None:
    """Train a classifier on labelled texts, save the run, and score it beside naive Bayes."""
    options = dict(locals())  # they have the library's names
    options["columns"] = column_choice(columns)
    options["ctx"] = context(options.pop("device"))
    trained = d2lib.train_classifier(**options, save=True, progress=True)
    say(f"held-out {describe(trained.evaluate(trained.valid_examples))}")
    print(f"\nsaved in {trained.folder}")


@app.command()
def classify(
    folder: Folder,
    encoding: Annotated[str, Option(help="The encoding of standard input.")] = "utf-8",
    device: Device = None,
) -> None:
    """For each line of standard input, print its label, a tab and that label's probability."""
    trained = d2lib.load_classifier(folder, context(device))
    for lines in arriving_lines(encoding):
        found = zip(lines, trained.classify(lines))
        say("\n".join(f"{label}\t{p:.4f}" if line.strip() else "" for line, (label, p) in found))


def describe(scores: dict[str, Any]) -> str:
    """`Classifier.evaluate`'s result in words, with the confusion matrix."""
    summary = (
        f"accuracy {scores['accuracy']:.1%} (standard error {scores['standard_error']:.1%}) on "
        f"{scores['texts']:,} texts; naive Bayes {scores['naive_bayes']:.1%}, always the commonest "
        f"label {scores['majority']:.1%}"
    )
    labels = scores["labels"]
    if len(labels) > WIDEST_MATRIX:
        return f"{summary}\n`d2lib evaluate --json` has the confusion matrix."
    rows = [[f"is {label}", *map(str, row)] for label, row in zip(labels, scores["confusion"])]
    return f"{summary}\n\n" + table([["", *(f"called {label}" for label in labels)], *rows])
