"""What a pretrained model is fine-tuned on: conversations or texts, one in each record."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from d2lib.data.files import Source
from d2lib.data.rows import is_json, leave_out, read_cells, read_json, suffix_of, tidy
from d2lib.data.texts.chat_layouts import KEYS, LAYOUTS, Messages, Unusable, content_of
from d2lib.data.texts.corpus import HELD_OUT
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

ROLES = ("system", "user", "assistant")


class Record(NamedTuple):
    """A conversation or a text, and where it is from, as in line 8 or item 8 of a file."""

    content: Any
    file: Source
    unit: str
    number: int


def has_records(source: object) -> bool:
    """Whether a file's name says that it is JSON or a table, and not running text."""
    return is_json(source) or suffix_of(source) in (".csv", ".tsv")


def load_conversations(path: Source, *, encoding: str | None = None) -> list[Messages]:
    """The conversations of a JSON Lines file, a JSON array or a table.

    Each is a list of `{"role": ..., "content": ...}`. An answer that is context, and not to be
    learned, also has `"weight": 0`. docs/pretrained.md lists the layouts that are read.
    """
    conversations = [record.content for record in read_records(path, encoding)]
    if isinstance(conversations[0], str):
        raise InputError(f"{path} holds texts, not conversations.")
    return conversations


def read_records(path: Source, encoding: str | None) -> list[Record]:
    """A file's conversations, or its texts. A warning names whatever is not used."""
    values, unit = read_json(path, encoding) if is_json(path) else (_table(path, encoding), "line")
    records: list[Record] = []
    unusable, unused = defaultdict(list), dict[str, None]()
    for number, value in values:
        try:
            content, keys = content_of(value, f"{path}, {unit} {number}")
        except Unusable as reason:
            unusable[str(reason)].append(number)
            continue
        if records and type(content) is not type(records[0].content):
            raise InputError(f"{path}, {unit} {number}: the file mixes texts and conversations.")
        records.append(Record(content, path, unit, number))
        unused |= dict.fromkeys(keys)
    if not records:
        reasons = f" ({listed(unusable)})" if unusable else ""
        raise InputError(f"{path} holds no conversations to learn from{reasons}.")
    for why, numbers in unusable.items():
        leave_out(path, numbers, why, unit)
    if unused:
        warn(f"{path}: did not use {listed(map(repr, unused), 20)}.")
    return records


def _table(path: Source, encoding: str | None) -> list[tuple[int, dict[str, Any]]]:
    """A table's rows under the names in its header. A cell keeps its own line breaks."""
    rows = [row for row in read_cells(path, encoding)[0] if any(map(str.strip, row[1]))]
    headers = [[tidy(cell).casefold() for cell in cells] for _, cells in rows[:10]]
    top = next((i for i, names in enumerate(headers) if _is_header(names)), None)
    if top is None:
        raise InputError(
            f"{path} needs a header that names its columns as one of these: {LAYOUTS}. To train "
            "on it as plain text, give it a name that ends in .txt."
        )
    leave_out(path, [number for number, _ in rows[:top]], "above the header")
    names, records = headers[top], []
    if doubled := [name for name in KEYS if names.count(name) > 1]:
        raise InputError(f"{path} has more than one column {doubled[0]!r}.")
    for number, written in rows[top + 1 :]:
        cells = [cell.replace("\ufeff", "").strip() for cell in written]
        if any(cells[max(i for i, name in enumerate(names) if name) + 1 :]):
            raise InputError(
                f"{path}, line {number} has more cells than the header has names. Take out its "
                "stray separator, or put that cell in quotes."
            )
        if [cell.casefold() for cell in cells] != names:  # joined files repeat their header
            cells += [""] * (len(names) - len(cells))
            records.append((number, {n: _parsed(c) for n, c in zip(names, cells) if n}))
    return records


def _is_header(names: list[str]) -> bool:
    return len(KEYS & set(names)) > 1 or bool({"text", "messages", "conversations"} & set(names))


def _parsed(cell: str) -> Any:
    """A cell may hold a list of messages, as JSON. Any other JSON in it is text to learn."""
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            if (turns := json.loads(cell)) and all(
                isinstance(turn, dict)
                and turn.keys() & {"content", "value"}
                and turn.keys() & {"role", "from"}
                for turn in turns
            ):
                return turns
    return cell


def leave_out_records(records: Iterable[Record], why: str) -> None:
    numbers = defaultdict(list)
    for record in records:
        numbers[record.file, record.unit].append(record.number)
    for (file, unit), found in numbers.items():
        leave_out(file, found, why, unit)


def checked_messages(messages: Any) -> Messages:
    """`messages`, if they are a conversation that waits for an answer."""
    name = "The conversation"
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError(f'{name} must be a list of {{"role": ..., "content": ...}}.')
    for message in messages:
        if not isinstance(message, dict) or not isinstance(message.get("content"), str):
            raise InputError(f'{name} has a message whose "content" is not a string.')
        if message.get("role") not in ROLES:
            role = message.get("role")
            raise InputError(f"{name} has the role {role!r}. The roles are {', '.join(ROLES)}.")
    if messages[0]["role"] == "assistant" or messages[-1]["role"] != "user":
        raise InputError(f"{name} must start with the user or the system, and end with the user.")
    return [{"role": message["role"], "content": message["content"]} for message in messages]


def questions(record: Record) -> tuple[str, ...]:
    """What the user says in a conversation, or a whole text, whatever its case and spacing."""
    said = record.content
    texts = [said] if isinstance(said, str) else [m["content"] for m in said if m["role"] == "user"]
    return tuple(" ".join(text.lower().split()) for text in texts)


def split_records(records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """Those to train on, and a tenth to hold out. All with one first question go together."""
    keys = ["".join(questions(record)[:1]) for record in records]
    different = sorted(set(keys))
    count = max(round(HELD_OUT * len(different)), 1) if len(different) >= 5 else 0
    chosen = set(random.Random(0).sample(different, count))
    train = [record for record, key in zip(records, keys) if key not in chosen]
    return train, [record for record, key in zip(records, keys) if key in chosen]
