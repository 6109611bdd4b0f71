"""`d2lib chat`, `export` and `relink`."""

import secrets
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import Device, Folder, RunOrModel, context
from d2lib.cli.streams import arriving_lines
from d2lib.runtime.console import say

app = typer.Typer()


@app.command()
def chat(
    folder: RunOrModel,
    system: Annotated[str | None, Option(help="A system prompt, in place of the model's.")] = None,
    length: Annotated[int, Option(min=1, help="The most tokens in an answer.")] = 300,
    temperature: Annotated[float, Option(help="0 takes the likeliest; higher varies.")] = 0.0,
    top_k: Annotated[int | None, Option(help="Draw from this many tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from this much probability.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same answers.")] = None,
    encoding: Annotated[str, Option(help="The encoding of standard input.")] = "utf-8",
    device: Device = None,
) -> None:
    """Talk with a pretrained or fine-tuned model. Each line of standard input is one turn."""
    trained = d2lib.load_language_model(folder, context(device))
    d2lib.set_seed(secrets.randbits(31) if seed is None else seed)
    options: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    trained.stream_chat("", length, **options)  # so that what cannot work is said at once
    messages = [] if system is None else [{"role": "system", "content": system}]
    _prompt("Type a line and Enter. Ctrl-C ends the chat.\n> ")
    for line in chain.from_iterable(arriving_lines(encoding)):
        if line := line.strip("\ufeff \t\r"):
            asked, answer = [*messages, {"role": "user", "content": line}], ""
            for piece in trained.stream_chat(asked, length, **options):
                say(piece, end="")
                answer += piece
            say("")
            messages = [*asked, {"role": "assistant", "content": answer}]
        _prompt("\n> ")


def _prompt(text: str) -> None:
    if sys.stdin.isatty():
        print(text, end="", file=sys.stderr, flush=True)


@app.command()
def export(
    run: Folder,
    folder: Annotated[Path, Argument(help="A new folder for the model.")],
    adapter: Annotated[bool, Option("--adapter", help="Only a LoRA's weights, for PEFT.")] = False,
) -> None:
    """Write a fine-tuned pretrained model as a folder that transformers loads."""
    say(f"saved in {d2lib.export(run, folder, adapter=adapter)}")


@app.command()
def relink(
    run: Folder, model: Annotated[Path, Argument(help="The base model's new folder.")]
) -> None:
    """Tell a fine-tuned run where its base model's folder has moved."""
    d2lib.relink(run, model)
    say(f"{run} now finds its base model in {model}")
