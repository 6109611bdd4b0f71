"""`d2lib train` and `sample`."""

import secrets
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import Device, Encoding, OwnModel, RunOrModel, context
from d2lib.runtime.console import say
from d2lib.runtime.errors import refuse_unused

app = typer.Typer()


@app.command()
def train(
    source: Annotated[
        list[str] | None,
        Argument(
            help="Text files, folders, - for standard input, or one of python-docs (default), "
            "time-machine, shakespeare and names."
        ),
    ] = None,
    model: Annotated[
        str | None, Option(help="gru (default), lstm, rnn, mingru, gpt, or FILE.py:FUNCTION.")
    ] = None,
    words: Annotated[bool | None, Option("--words", help="Tokens are words.")] = None,
    lines: Annotated[bool | None, Option("--lines", help="Each line is an item of a list.")] = None,
    valid: Annotated[Path | None, Option(help="A text to hold out, in place of a tenth.")] = None,
    init: Annotated[str | None, Option(help="Fine-tune this run or pretrained model.")] = None,
    lora: Annotated[int | None, Option(min=1, help="Train only adapters of this rank.")] = None,
    epochs: Annotated[int | None, Option(help="By default, more for a shorter text.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same run.")] = None,
    out: Annotated[Path | None, Option(help="By default, a new folder under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    encoding: Encoding = None,
    merges: Annotated[int | None, Option(help="Byte-pair merges; 0 keeps characters.")] = None,
    min_freq: Annotated[int | None, Option(help="A rarer word counts as unknown (2).")] = None,
    num_hiddens: Annotated[int | None, Option(help="The width of a layer.")] = None,
    num_layers: Annotated[int | None, Option(help="The number of layers.")] = None,
    num_heads: Annotated[int | None, Option(help="A GPT's attention heads (4).")] = None,
    dropout: Annotated[float | None, Option(help="By default, more for a shorter text.")] = None,
    batch_size: Annotated[int | None, Option(help="Sequences in a batch.")] = None,
    num_steps: Annotated[int | None, Option(help="Tokens in a sequence; a GPT's context.")] = None,
    optimizer: Annotated[str | None, Option(help="adamw (default) or muon.")] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    device: Device = None,
) -> None:
    """Train a language model on a text, save the run, and print what it writes."""
    options = dict(locals())  # they have the library's names
    options["ctx"] = context(options.pop("device"))
    options["source"] = source or None
    trained = d2lib.train_language_model(**options, save=True, progress=True)
    if trained.valid_losses:
        loss = min(trained.valid_losses)
        print(
            f"best: epoch {trained.history.best_epoch}, held-out loss {loss:.4f} nats, "
            f"perplexity {d2lib.perplexity(loss):.3f}"
        )
    d2lib.set_seed(trained.settings.seed)
    is_large = trained.kind == "fine-tune"  # it writes slowly, and may have learned to chat
    for temperature in () if is_large else (0.5, 0.8):
        print(f"\n--- sample at temperature {temperature} ---")
        _write(trained, None, 300, 1 if trained.seen is None else 10, temperature=temperature)
    print(f"\nsaved in {trained.folder}")


@app.command()
def sample(
    folder: RunOrModel,
    prefix: Annotated[str | None, Option(help="The text to continue.")] = None,
    count: Annotated[
        int | None, Option(min=1, help="Texts to write (1), or items of a list (20).")
    ] = None,
    length: Annotated[int | None, Option(min=1, help="Tokens to write, at most (500).")] = None,
    temperature: Annotated[float, Option(help="Lower is safer; 0 takes the likeliest.")] = 0.8,
    top_k: Annotated[int | None, Option(help="Choose among this many tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Choose within this much probability.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same text.")] = None,
    model: OwnModel = None,
    device: Device = None,
) -> None:
    """Write text with a trained language model."""
    trained = d2lib.load_language_model(folder, context(device), model=model)
    d2lib.set_seed(secrets.randbits(31) if seed is None else seed)
    if prefix is not None:  # under an ASCII locale, Python leaves other bytes undecoded
        prefix = prefix.encode(errors="surrogateescape").decode(errors="replace")
    if trained.seen is not None:
        refuse_unused("on a list, whose items are written whole", length=length)
    count, length = count or (1 if trained.seen is None else 20), length or 500
    _write(trained, prefix, length, count, temperature=temperature, top_k=top_k, top_p=top_p)


def _write(trained: Any, prefix: str | None, length: int, count: int, **sampling: Any) -> None:
    if trained.seen is not None:
        items = trained.sample_items(count, prefix or "", **sampling)
        say("\n".join(items))
        new = sum(item not in trained.seen for item in items)
        print(f"{new} of {len(items)} are new: the list did not have them.", file=sys.stderr)
    else:
        for i in range(count):
            say("\n---\n\n" * (i > 0) + trained.sample(prefix, length, **sampling))
