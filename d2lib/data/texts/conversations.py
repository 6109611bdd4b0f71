"""Conversations to fine-tune on, one on each line of a JSON Lines file."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from d2lib.data.files import Source
from d2lib.data.rows import read_json_lines
from d2lib.data.texts.corpus import HELD_OUT
from d2lib.runtime.errors import InputError

Messages = list[dict[str, str]]  # each has a "role" and a "content"

ROLES = ("system", "user", "assistant")
EXAMPLE = '{"messages": [{"role": "user", "content": ...}, {"role": "assistant", "content": ...}]}'
PAIRS = [("prompt", "completion"), ("prompt", "response"), ("question", "answer")]


def is_json_lines(source: object) -> bool:
    name = Path(str(source)).name.lower().removesuffix(".gz")
    return name.endswith((".jsonl", ".ndjson", ".json"))


def load_conversations(path: Source, *, encoding: str | None = None) -> list[Messages]:
    """The conversations of a JSON Lines file.

    A line is `{"messages": [{"role": ..., "content": ...}, ...]}`, or one exchange as
    `{"prompt": ..., "completion": ...}`.
    """
    conversations = []
    for number, record in read_json_lines(path, encoding):
        messages = record.get("messages")
        for question, answer in PAIRS:
            if messages is None and record.keys() >= {question, answer}:
                turns = ("user", record[question]), ("assistant", record[answer])
                messages = [{"role": role, "content": content} for role, content in turns]
        if messages is None:
            raise InputError(f"{path}, line {number} is no conversation. Write it as {EXAMPLE}.")
        conversations.append(checked_messages(messages, f"{path}, line {number}", "assistant"))
    if not conversations:
        raise InputError(f"{path} holds no conversations.")
    return conversations


def checked_messages(messages: Any, name: str, last_role: str) -> Messages:
    """`messages`, if they are a conversation that ends with a turn of `last_role`."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError(f'{name} must be a list of {{"role": ..., "content": ...}}.')
    for message in messages:
        if not isinstance(message, dict) or not isinstance(message.get("content"), str):
            raise InputError(f'{name} has a message whose "content" is not a string.')
        if message.get("role") not in ROLES:
            role = message.get("role")
            raise InputError(f"{name} has the role {role!r}. The roles are {', '.join(ROLES)}.")
    if messages[0]["role"] == "assistant" or messages[-1]["role"] != last_role:
        raise InputError(
            f"{name} must start with the user or the system, and end with the {last_role}."
        )
    return [{"role": message["role"], "content": message["content"]} for message in messages]


def split_conversations(conversations: Sequence[Messages]) -> tuple[list[Messages], list[Messages]]:
    """Those to train on, and a tenth to hold out. All with one first question go together."""
    keys = [
        next((" ".join(m["content"].lower().split()) for m in messages if m["role"] == "user"), "")
        for messages in conversations
    ]
    different = sorted(set(keys))
    count = max(round(HELD_OUT * len(different)), 1) if len(different) >= 5 else 0
    chosen = set(random.Random(0).sample(different, count))
    train = [messages for messages, key in zip(conversations, keys) if key not in chosen]
    return train, [messages for messages, key in zip(conversations, keys) if key in chosen]
