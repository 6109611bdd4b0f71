"""`d2lib train-translator` and `translate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import Columns, Device, Encoding, Folder, Header, column_choice, context
from d2lib.cli.streams import arriving_lines
from d2lib.runtime.console import say
from d2lib.runtime.errors import refuse_unused

app = typer.Typer()

EXAMPLES = 3


@app.command("train-translator")
def train_translator(
    source: Annotated[
        str | None,
        Argument(help="A .tsv or .csv file of pairs, phrasebook (default) or tatoeba-fra."),
    ] = None,
    target: Annotated[
        Path | None, Option(help="A file whose lines translate those of the file SOURCE.")
    ] = None,
    valid: Annotated[Path | None, Option(help="Pairs to hold out, in place of a split.")] = None,
    model: Annotated[str | None, Option(help="transformer (default) or attention.")] = None,
    epochs: Annotated[int | None, Option(help="By default, more for fewer pairs.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same translator.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder; else a new one in runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    encoding: Encoding = None,
    header: Header = None,
    columns: Columns = None,
    max_len: Annotated[int | None, Option(help="The most tokens in a sentence (64).")] = None,
    merges: Annotated[int | None, Option(help="Byte-pair merges (8000); 0 keeps words.")] = None,
    min_freq: Annotated[int | None, Option(help="Use words; a rarer one is unknown.")] = None,
    num_hiddens: Annotated[int | None, Option(help="The model's width.")] = None,
    num_layers: Annotated[int | None, Option(help="Of the encoder, and of the decoder.")] = None,
    dropout: Annotated[float | None, Option(help="By default 0.1 from 10 epochs on.")] = None,
    batch_size: Annotated[int | None, Option(help="Pairs in a batch.")] = None,
    lr: Annotated[float | None, Option(help="The highest learning rate.")] = None,
    device: Device = None,
) -> None:
    """Train a translator on sentence pairs, save the run, and try it on held-out sentences."""
    options = dict(locals())  # they have the library's names
    options["columns"] = column_choice(columns)
    options["ctx"] = context(options.pop("device"))
    trained = d2lib.train_translator(**options, save=True, progress=True)
    scores = trained.evaluate(trained.valid_pairs)
    print(
        f"held-out BLEU {scores['bleu']:.1f} ({scores['bleu_low']:.1f} to "
        f"{scores['bleu_high']:.1f}), {scores['exact']:.1%} exact\n"
    )
    sentences = list(dict(trained.valid_pairs))
    for sentence in sentences[:: max(len(sentences) // EXAMPLES, 1)][:EXAMPLES]:
        say(f"{sentence} => {trained.translate(sentence)}")
    print(f"\nsaved in {trained.folder}")


@app.command()
def translate(
    folder: Folder,
    beam: Annotated[int, Option(min=1, max=1000, help="Translations kept; 1 is greedy.")] = 1,
    length_penalty: Annotated[
        float | None, Option(help="From 0 to 10 (1); higher writes more.")
    ] = None,
    encoding: Annotated[str, Option(help="The encoding of standard input.")] = "utf-8",
    device: Device = None,
) -> None:
    """Translate each line of standard input to one line of standard output."""
    if beam == 1:
        refuse_unused("without a --beam above 1", length_penalty=length_penalty)
    length_penalty = 1.0 if length_penalty is None else length_penalty
    trained = d2lib.load_translator(folder, context(device))
    search: dict[str, Any] = {"beam_size": beam, "length_penalty": length_penalty}
    trained.translate([], **search)  # checks them at once
    done = 0
    for lines in arriving_lines(encoding):
        say("\n".join(trained.translate(lines, first_line=done + 1, **search)))
        done += len(lines)
