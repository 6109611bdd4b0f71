"""One record in the layout of OpenAI, TRL, Alpaca or ShareGPT, as a plain list of messages."""

from typing import Any

from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError

Messages = list[dict[str, Any]]  # each has a "role" and a "content", and perhaps "weight": 0

TURNS = ("messages", "conversations", "conversation", "chosen")
QUESTIONS = ("prompt", "instruction", "question", "query", "input", "user")
ANSWERS = ("completion", "response", "output", "answer", "assistant", "chosen")
KEYS = {*TURNS, *QUESTIONS, *ANSWERS}
LAYOUTS = "messages; prompt and completion; question and answer; instruction and output; or text"
ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai"), "assistant")
TOOL_ROLES = ("tool", "function", "function_call", "observation", "ipython")
FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
TOOL_USE = "tool calls, which d2lib does not train"


class Unusable(Exception):
    """A record that is well formed, but has nothing to learn. Its message says why."""


class _Fields(dict):
    """An object's fields under lower-case keys. Each is taken out as it is used."""

    def __init__(self, value: Any, name: str) -> None:
        if not isinstance(value, dict):
            raise InputError(f"{name} has {str(value)[:30]!r} where a JSON object belongs.")
        super().__init__({key.strip().casefold(): field for key, field in value.items()})

    def take(self, *keys: str) -> Any:
        """The first of these fields that is filled in, or else None."""
        return next((self.pop(key) for key in keys if self.get(key) not in (None, "", [])), None)

    def unused(self) -> list[str]:
        return [key for key, value in self.items() if value not in (None, "", [])]


def content_of(value: Any, name: str) -> tuple[Messages | str, list[str]]:
    """The conversation or the text in the record `name`, and the keys that were not used."""
    fields = _Fields({"messages": value} if isinstance(value, list) else value, name)
    is_exchange = fields.keys() & QUESTIONS and fields.keys() & ANSWERS
    if not (is_exchange or fields.keys() & {*TURNS, "text"}):
        raise InputError(
            f"{name} is no conversation: it has the keys {listed(map(repr, fields), 8)}, and needs "
            f"one of these sets: {LAYOUTS}."
        )
    if not _is_wanted(fields, name):
        raise Unusable('marked with "weight": 0')
    if not (is_exchange or fields.keys() & TURNS):
        if not (text := _text(fields.take("text"), name)).strip():
            raise Unusable("an empty text")
        return text, fields.unused()
    if (label := str(fields.get("label")).casefold()) in FLAGS:  # TRL's mark of a good answer
        del fields["label"]
        if not FLAGS[label]:
            raise Unusable('an answer with "label": false')

    unused: list[str] = []
    if is_exchange and not any(fields.get(key) for key in TURNS[:-1]):
        messages = _exchange(fields, name, unused)
    else:
        messages = _messages(fields.take(*TURNS) or [], name, unused)
    if context := _text(fields.take("context"), name):
        first = next((message for message in messages if message["role"] == "user"), None)
        if first:
            first["content"] = f"{context}\n\n{first['content']}"
    if system := _text(fields.take("system", "system_prompt"), name):
        given = [messages.pop(0)["content"]] if messages and messages[0]["role"] == "system" else []
        messages.insert(0, _turn("system", "\n\n".join(dict.fromkeys([system, *given]))))
    return _up_to_last_answer(messages), unused + fields.unused()


def _exchange(fields: _Fields, name: str, unused: list[str]) -> Messages:
    """A question and its answer. In TRL's layout, each may be a list of messages."""
    question, answer = fields.take(*QUESTIONS), fields.take(*ANSWERS)
    if _are_messages(question):  # of these two, only the completion is learned
        earlier = _messages(question, name, unused)
        asked = [m | {"weight": 0} if m["role"] == "assistant" else m for m in earlier]
    else:  # Alpaca's "input" is what its instruction is about
        parts = (_text(part, name) for part in (question, fields.take("input")))
        asked = [_turn("user", "\n\n".join(filter(None, parts)))]
    history = fields.get("history")
    if isinstance(history, list) and all(isinstance(p, list) and len(p) == 2 for p in history):
        turns = (
            turn for pair in fields.pop("history") for turn in zip(("user", "assistant"), pair)
        )
        asked = [*(_turn(role, _text(text, name)) for role, text in turns), *asked]
    if not _are_messages(answer):
        return [*asked, _turn("assistant", _text(answer, name))]
    rest = _messages(answer, name, unused)
    return rest if rest[0]["role"] != "assistant" else asked + rest  # it may repeat the prompt


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and "type" not in turn for turn in value
    )


def _messages(turns: Any, name: str, unused: list[str]) -> Messages:
    if not isinstance(turns, list):
        raise InputError(f'{name} needs its messages as a list of {{"role": ..., "content": ...}}.')
    messages = []
    for turn in (_Fields(turn, name) for turn in turns):
        if not turn.keys() & {"content", "value", "text", "tool_calls", "function_call"}:
            raise InputError(f'{name} has a message without a "content".')
        role = str(turn.take("role", "from")).strip().casefold()
        if role in TOOL_ROLES or turn.take("tool_calls", "function_call"):
            raise Unusable(TOOL_USE)
        if role not in ROLES:
            raise InputError(f"{name} has the role {role!r}. Use system, user or assistant.")
        messages.append(_turn(ROLES[role], _text(turn.take("content", "value", "text"), name)))
        if not _is_wanted(turn, name) and ROLES[role] == "assistant":
            messages[-1]["weight"] = 0
        unused += turn.unused()
    return messages


def _is_wanted(fields: _Fields, name: str) -> bool:
    weight = fields.take("weight", "train")
    if weight is not None and str(weight).casefold() not in FLAGS:
        raise InputError(f"{name} has the weight {weight!r}. Use 1 to learn, or 0 not to.")
    return FLAGS.get(str(weight).casefold(), True)


def _text(value: Any, name: str) -> str:
    """A string, a number, or OpenAI's list of parts."""
    if isinstance(value, list) and all(isinstance(p, dict) and "type" in p for p in value):
        if any(str(part["type"]).startswith("tool") for part in value):
            raise Unusable(TOOL_USE)
        if not all(isinstance(part.get("text"), str) for part in value):
            raise Unusable("a picture, or another part that is not text")
        return "\n".join(part["text"] for part in value)
    if isinstance(value, list | dict):
        raise InputError(f"{name} has {str(value)[:30]!r} where a string belongs.")
    return "" if value is None else str(value)


def _turn(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "content": content}


def _up_to_last_answer(messages: Messages) -> Messages:
    """What follows the last answer to learn cannot change the loss."""
    said = [message for message in messages if message["role"] != "system"]
    if not all(message["content"].strip() for message in said):
        raise Unusable("an empty question or answer")
    if messages and messages[0]["role"] == "assistant":  # templates have no prompt for a greeting
        messages[0]["weight"] = 0
    learned = [i for i, m in enumerate(messages) if m["role"] == "assistant" and "weight" not in m]
    if not learned:
        raise Unusable("no answer to learn")
    return messages[: learned[-1] + 1]
