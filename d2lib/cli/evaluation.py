"""`d2lib evaluate`, for every kind of run."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.classification import describe
from d2lib.cli.options import (
    Columns,
    Device,
    Encoding,
    Header,
    OwnModel,
    RunOrModel,
    column_choice,
    context,
)
from d2lib.runtime.console import printable, say
from d2lib.runtime.errors import refuse_unused

app = typer.Typer()


@app.command()
def evaluate(
    folder: RunOrModel,
    file: Annotated[str, Argument(help="A text, sentence pairs, or labelled texts.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    model: OwnModel = None,
    encoding: Encoding = None,
    header: Header = None,
    columns: Columns = None,
    device: Device = None,
) -> None:
    """Score a saved run on a file: loss and perplexity, BLEU, or accuracy."""
    from d2lib.data.texts.corpus import TEXTS
    from d2lib.data.texts.labelled import read_labelled
    from d2lib.training.checkpoint import run_kind

    ctx, kind = context(device), run_kind(folder)
    layout: dict[str, Any] = {"header": header, "columns": column_choice(columns)}
    if kind in ("translator", "classifier"):
        refuse_unused(f"on a {kind}", model=model)
    if kind == "translator":
        scores = d2lib.evaluate_translator(folder, file, encoding=encoding, ctx=ctx, **layout)
    elif kind == "classifier":
        source = "sst2-test" if file == "sst2" else file  # not the part that it has learned
        classifier = d2lib.load_classifier(folder, ctx)
        examples, taken = read_labelled(source, encoding=encoding, like=classifier.layout, **layout)
        if taken:
            print(printable(taken.describe("texts", "labels")), file=sys.stderr)
        scores = classifier.evaluate(examples)
    else:
        refuse_unused("on a language model", header=header, columns=columns)
        trained = d2lib.load_language_model(folder, ctx, model=model)
        scores = trained.evaluate(file if file in TEXTS else Path(file), encoding=encoding)
    rounded = (f"{k} {round(v, 4) if isinstance(v, float) else v}" for k, v in scores.items())
    in_words = describe(scores) if kind == "classifier" else ", ".join(rounded)
    say(json.dumps(scores) if as_json else in_words)
