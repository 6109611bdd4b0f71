"""`make bench`: d2lib beside its peers, each in a process of its own, in turns."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import fra_50k
from workloads import BATCH_SIZE, NUM_STEPS, RECURRENT, VOCAB

from d2lib.data.downloads import DownloadError, fetch
from d2lib.runtime.console import table

BATCH = BATCH_SIZE * NUM_STEPS


class Row(NamedTuple):
    """A workload of `ours_FILE.py` and `torch_FILE.py`. It runs at `size`, and at ten times it."""

    name: str
    file: str
    call: tuple
    size: int
    unit: str
    target: float | None = None


ROWS = [
    Row("Sampling, GRU", "language", ("sampling", "gru", None), 500, "tokens", 2),
    Row("Sampling, GRU, `top_p`", "language", ("sampling", "gru", 0.9), 500, "tokens", 2),
    Row("Sampling, LSTM", "language", ("sampling", "lstm", None), 500, "tokens"),
    Row("Sampling, GPT", "language", ("sampling", "gpt", None), 150, "tokens", 2),
    Row("Sampling, minGRU", "language", ("sampling", "mingru", None), 500, "tokens"),
    Row("`predict_rnn`, scratch GRU", "language", ("predicting", "gru"), 500, "tokens"),
    Row("`greedy_decode`, one at a time", "translator", ("greedy_decode", 1), 3, "sentences", 2),
    Row("`greedy_decode`, 64 at a time", "translator", ("greedy_decode", 64), 64, "sentences", 2),
    Row("Translating, one at a time", "translator", ("translate", 1), 8, "sentences", 2),
    Row("Translating, many", "translator", ("translate", 2560), 256, "sentences", 2),
    Row("Beam of 4, one at a time", "translator", ("translate", 1, 4), 4, "sentences"),
    Row("Beam of 4, many", "translator", ("translate", 640, 4), 64, "sentences"),
    Row("LSTM translating, one at a time", "translator", ("translate", 1, 1, True), 8, "sentences"),
    Row("LSTM translating, many", "translator", ("translate", 2560, 1, True), 256, "sentences"),
    Row("`train_ch7`, `adam`", "small", ("train_ch7",), 1500, "rows"),
    Row("Own `nd.dot` cell", "language", ("own_cell", 512, False), 4 * BATCH, "tokens"),
    Row("Own cell, `trace`", "language", ("own_cell", 512, True), 4 * BATCH, "tokens"),
    Row("`run_epoch`", "translator", ("run_epoch",), 160, "sentences"),
    *(
        Row(f"Fused {kind.upper()} {n}", "language", ("fused", kind, n), 8 * BATCH, "tokens", goal)
        for (kind, n), goal in zip(RECURRENT.items(), (1.5, 1.75, 1.1))
    ),
    *(
        Row(f"Scratch {kind.upper()} {n}", "language", ("scratch", kind, n), 4 * BATCH, "tokens")
        for kind, n in RECURRENT.items()
    ),
    Row("`train_language_model`, GRU", "language", ("training", "gru"), 12_000, "characters"),
    Row("`train_language_model`, GPT", "language", ("training", "gpt"), 7000, "characters"),
    Row("`train_language_model`, minGRU", "language", ("training", "mingru"), 12_000, "characters"),
    *(
        Row(f"`train_classifier`, {kind}", "classifier", ("training", kind), 500, "texts")
        for kind in ("bag", "lstm", "transformer")
    ),
    Row("`train`, digits", "small", ("digits",), 2, "epochs", 1),
    Row("Scoring, GRU", "language", ("scoring", "gru"), 30_000, "characters", 1),
    Row("Scoring, GPT", "language", ("scoring", "gpt"), 10_000, "characters", 1),
    Row("Byte pairs", "language", ("byte_pairs", True), 200_000, "characters", 0.5),
    Row("Byte pairs, unspaced", "language", ("byte_pairs", False), 50_000, "characters", 0.5),
    Row("Forecasting", "small", ("forecasting",), 1, "epoch", 1),
    Row("`d2lib train`", "interfaces", ("train_command",), 30_000, "characters"),
    Row("`d2lib sample`", "interfaces", ("sample_command",), 500, "tokens"),
    Row("Fused GRU in a notebook", "interfaces", ("notebook",), 25 * BATCH, "tokens"),
    Row("Chat, SmolLM2", "pretrained", ("chat",), 13, "tokens", 1.7),
]


class Contender:
    """A process that runs one workload on request."""

    def __init__(self, script: str, name: str, *arguments: object) -> None:
        python = options.torch_python if script.startswith("torch_") else sys.executable
        self.call, pipe = [name, arguments], subprocess.PIPE
        command = [python, str(Path(__file__).with_name(f"{script}.py"))]
        environment = os.environ | {"TORCH_PYTHON": options.torch_python}
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=environment, text=True
        )

    def start(self, size: int) -> None:
        print(json.dumps([*self.call, size]), file=self.process.stdin, flush=True)

    def result(self) -> dict:
        return json.loads(self.process.stdout.readline())

    def run(self, size: int) -> dict:
        self.start(size)
        return self.result()

    def __del__(self) -> None:
        self.process.communicate()


def contenders(row: Row) -> tuple[Contender, Contender]:
    if row.call == ("notebook",):  # its peer draws nothing
        return Contender(row.file, "notebook"), Contender("torch_language", "fused", "gru", 256)
    if row.file == "interfaces":
        return Contender(row.file, *row.call, True), Contender(row.file, *row.call, False)
    return Contender(f"ours_{row.file}", *row.call), Contender(f"torch_{row.file}", *row.call)


def in_turns(both: tuple[Contender, ...], sizes: tuple[int, ...]) -> list[list[list[float]]]:
    """Seconds, by size, contender and round. Taking turns shares out the machine's moods."""
    for contender in both:
        contender.start(sizes[0])  # to warm up
    for contender in both:
        contender.result()
    rounds = range(options.rounds)
    found = [[[c.run(size)["seconds"] for c in both] for _ in rounds] for size in sizes]
    return [[list(times) for times in zip(*of_size)] for of_size in found]


def speed() -> None:
    lines = []
    for row in (row for row in ROWS if options.rows.lower() in row.name.lower()):
        (small, peer_small), (large, peer) = in_turns(contenders(row), (row.size, 10 * row.size))
        ratios = median(peer_small) / median(small), median(peer) / median(large)
        each = [theirs / ours for ours, theirs in zip(large, peer)]
        cells = [row.name, f"{row.size:,} {row.unit}", f"{round(10 * row.size / median(large)):,}"]
        cells += [*(f"{ratio:.2f}" for ratio in ratios), f"{min(each):.2f} to {max(each):.2f}"]
        cells += [f"{row.target or ''}", f"{median(large) / median(small):.1f}"]
        print(*cells, sep=" | ", file=sys.stderr)
        lines.append((min(ratios), cells))
    header = "Work", "Small", "Per second", "× peer, small", "× peer, large", "Range", "Target"
    print(table([(*header, "Time for 10×"), *(cells for _, cells in sorted(lines))]))


def limits() -> None:
    """The fused layers against the textbook loop and the machine, and beside a second training."""
    [[products]] = in_turns((Contender("ours_language", "matrix_products"),), (30,))
    limit, tokens = 30 * 2 * 1024**3 / median(products), 40 * BATCH
    lines = [("Fused", "× textbook", f"Of {limit / 1e9:.0f} GFLOP/s", "Each of two at once")]
    for (kind, width), gates in zip(RECURRENT.items(), (1, 3, 4)):
        first, second = (Contender("ours_language", "fused", kind, width) for _ in range(2))
        [[slow]] = in_turns((Contender("textbook", "recurrent", kind, width),), (tokens // 10,))
        [[alone, _]], together = in_turns((first, second), (tokens,)), []
        for _ in range(options.rounds):
            first.start(3 * tokens), second.start(3 * tokens)
            together += [first.result()["seconds"] / 3, second.result()["seconds"] / 3]
        flops = 6 * (gates * width * (VOCAB + width) + width * VOCAB) * tokens / median(alone)
        shares = 10 * median(slow) / median(alone), flops / limit, median(alone) / median(together)
        lines.append((f"{kind.upper()} {width}", *(f"{share:.2f}" for share in shares)))
    print(table(lines))


def race(measure: str, entries: dict[str, tuple]) -> None:
    """Whole trainings. The last entry is the peer."""
    lines = [("Training", "Seed", "Seconds", "Of the peer's time", measure.capitalize(), "Peak MB")]
    for seed in range(options.seeds):
        runs = {name: Contender(*call).run(seed) for name, call in entries.items()}
        for name, run in runs.items():
            share = run["seconds"] / list(runs.values())[-1]["seconds"]
            figures = f"{run['seconds']:.0f}", f"{share:.2f}", f"{run[measure]:.4g}"
            lines.append((name, str(seed), *figures, f"{run['MB']:.0f}"))
    print(table(lines))


def language_models() -> None:
    path = str(fetch("shakespeare"))
    small = {"epochs": 1, "num_layers": 1, "num_hiddens": 80, "num_steps": 32, "lr": 0.014}
    quick = json.dumps({"model": "gpt", "optimizer": "adamw", **small})
    entries = {
        "d2lib, defaults": ("ours_language", "good_model", path, "{}"),
        "d2lib, GPT": ("ours_language", "good_model", path, '{"model": "gpt"}'),
        "d2lib, a small GPT for one epoch": ("ours_language", "quick_gpt", path, quick),
        "PyTorch, nanoGPT's CPU recipe": ("torch_language", "good_model", path),
    }
    race("loss", entries)


def translation() -> None:
    with tempfile.TemporaryDirectory() as folder:
        call = "good_translator", *fra_50k.write(Path(folder))
        entries = {
            "d2lib, defaults": ("ours_translator", *call, None),
            "d2lib, 3 epochs": ("ours_translator", *call, 3),
            "PyTorch, 7 epochs": ("torch_translator", *call),
        }
        race("bleu", entries)


def fine_tuning() -> None:
    call = "fine_tuning", *(str(fetch(name)) for name in ("sst2", "sst2-dev", "sst2-test"))
    entries = {"d2lib": ("ours_pretrained", *call), "transformers": ("torch_pretrained", *call)}
    race("accuracy", entries)


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (speed, limits, language_models, translation, fine_tuning)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=1, help="for the trained models")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--rows", default="", help="of `speed`, those with this in their name")
    options = parser.parse_args()
    for part in [options.only] if options.only else ["speed"] if options.rows else PARTS:
        try:
            PARTS[part]()
        except DownloadError as error:
            print(f"{part} was left out. {error}")
        print(flush=True)
