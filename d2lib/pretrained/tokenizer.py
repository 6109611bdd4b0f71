"""A pretrained model's own tokenizer, and its way of writing a conversation as text."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from d2lib.data.files import read_text
from d2lib.data.texts.chat_layouts import Messages
from d2lib.data.tokens.vocab import Vocab
from d2lib.pretrained.files import ModelFiles, extra
from d2lib.pretrained.templates import compile_template
from d2lib.runtime.errors import InputError

# The tokenizer needs over 100 bytes for each character, so it gets a long text piece by piece.
PIECE, MARGIN = 200_000, 2000  # characters
SECRET = secrets.token_hex(8)
MARK = f"\ufdd0{SECRET}\ufdd0"  # no text has it, and no model ever reads it


class PretrainedTokenizer:
    """The `Tokenizer` in a model's tokenizer.json. `.template` is its chat template, or None."""

    def __init__(self, files: ModelFiles, vocab_size: int) -> None:
        self.name, text = files.name, read_text(files.require("tokenizer.json"))
        tokenizers = extra("tokenizers")
        try:
            self.inner = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # the library raises nothing more particular
            raise InputError(f"tokenizer.json of {files.name} cannot be read: {error}.") from None
        self.inner.no_padding()  # the file may ask for these, and a text would be silently cut
        self.inner.no_truncation()
        tokens = {i: token for token, i in self.inner.get_vocab().items()}
        if max(tokens, default=vocab_size) >= vocab_size:
            raise InputError(f"The tokenizer of {files.name} does not fit its {vocab_size:,} ids.")
        self.unused = [i for i in range(vocab_size) if i not in tokens]

        config = files.json("tokenizer_config.json", optional=True)
        if "added_tokens_decoder" not in config:  # older models name their tokens in another file
            config |= files.json("special_tokens_map.json", optional=True)
        template_file = files.find("chat_template.jinja")
        self.template = read_text(template_file) if template_file else config.get("chat_template")
        if isinstance(self.template, list):
            self.template = {t["name"]: t["template"] for t in self.template}.get("default")
        ends = (files.json("generation_config.json", optional=True) or files.config).get(
            "eos_token_id"
        )
        self.named = {  # bos_token, eos_token and so on, as a template knows them
            key: value["content"] if isinstance(value, dict) else value
            for key, value in config.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        ends = [
            *(ends if isinstance(ends, list) else [ends]),
            self.inner.token_to_id(self.named.get("eos_token", "")),
        ]
        self.ends = [i for i in ends if i in tokens]  # the ids that end a text or a turn
        if self.ends:
            self.named.setdefault("eos_token", tokens[self.ends[0]])
        listed = [tokens.get(i, f"<unused {i}>") for i in range(vocab_size)]
        unk = self.named.get("unk_token", "")
        self.vocab = Vocab.from_list(listed, self, unk=unk if unk in listed else listed[0])

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with any that the model wants around it, such as BERT's [CLS]."""
        if isinstance(text, str) and len(text) > PIECE:
            return self.encode_long(text).tolist()
        return _encoding(self.inner, text, bare=False).ids

    def encode_long(self, text: str) -> np.ndarray:
        """`encode`'s ids as an array. Each piece has a margin, so no cut changes a token."""
        sample = self.inner.encode("a")
        own = [i for i, sequence in enumerate(sample.sequence_ids) if sequence is not None]
        parts, start = [np.array(sample.ids[: own[0]], "int32")], 0
        for done in range(0, len(text) + 1, PIECE):
            piece = _encoding(self.inner, text[start : done + PIECE + MARGIN])
            starts = start + np.array([first for first, _ in piece.offsets], int)
            parts.append(np.array(piece.ids, "int32")[(done <= starts) & (starts < done + PIECE)])
            start = int(starts[starts <= done + PIECE - MARGIN].max(initial=done))
        return np.concatenate([*parts, np.array(sample.ids[own[-1] + 1 :], "int32")])

    def tokenize(self, text: str) -> list[str]:
        return self.vocab.to_tokens(self.encode(text))

    def decode(self, ids: Sequence[int]) -> str:
        return self.inner.decode(list(ids), skip_special_tokens=False)

    def join(self, tokens: Sequence[str]) -> str:
        return self.decode(self.vocab[list(tokens)])

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of `ids` as they come. A character may take several, and waits for them all."""
        known, waiting = (
            list(after),
            list[int](),
        )  # a word's space may depend on what came before it

        def new_text() -> str:
            before, whole = self.decode(known), self.decode(known + waiting)
            # Some decoders give up on a whole run of bytes if its last character is broken.
            return whole[len(before) :] if whole.startswith(before) else self.decode(waiting)

        for i in ids:
            waiting.append(i)
            if (text := new_text()) and not text.endswith("\ufffd"):
                yield text
                known, waiting = waiting, []
        if text := new_text().rstrip("\ufffd"):
            yield text

    def encode_prompt(self, messages: Messages) -> list[int]:
        """The ids of a conversation, up to where the assistant's next answer starts."""
        return self._encode_turns(self._marked(messages), prompt=True)[0]

    def encode_conversation(self, messages: Messages) -> tuple[list[int], list[bool]]:
        """The ids of a conversation, and for each whether it is in an answer that is learned."""
        turns = self._marked([self._without_end(message) for message in messages])
        ids, offsets, write = self._encode_turns(turns, prompt=False)
        text, ends = write(turns, False), np.array([end for _, end in offsets])
        is_target = np.zeros(len(ids), bool)
        for i, message in enumerate(messages):
            if message["role"] == "assistant" and message.get("weight", 1):
                before, after = write(turns[:i], True), write(turns[: i + 1], False)
                if not (text.startswith(after) and after.startswith(before)):
                    raise InputError(f"The chat template of {self.name} rewrites earlier turns.")
                is_target |= (len(before) < ends) & (ends <= len(after.rstrip()))  # with its end
        return ids, is_target.tolist()

    def render(self, messages: Messages, *, prompt: bool = False) -> str:
        """The conversation in the chat template. With `prompt`, the assistant's turn is opened."""
        if not isinstance(self.template, str):
            raise InputError(
                f"{self.name} has no chat template: it only continues a text, as `d2lib sample` "
                "shows. For a chat, try HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        try:
            template = compile_template(self.template)
            return template.render(self.named, messages=messages, add_generation_prompt=prompt)
        except Exception as error:
            raise InputError(f"The chat template of {self.name} failed: {error}") from None

    def _without_end(self, message: dict[str, Any]) -> dict[str, Any]:
        """Some data sets end each answer with the model's own token. The template adds that."""
        content = message["content"]
        for end in self.vocab.to_tokens(self.ends) if message["role"] == "assistant" else ():
            if content.rstrip().endswith(end):
                content = content.rstrip().removesuffix(end).rstrip()
        return message | {"content": content}

    # Someone who types a special token, such as <|im_end|>, has not ended their turn. So the typed
    # ones are marked while the template runs. The template's own then get other names, and a second
    # tokenizer, which knows them only by those names, spells out the typed ones like any word.

    def _marked(self, messages: Messages) -> Messages:
        def mark(token: re.Match) -> str:
            return token[0][0] + MARK + token[0][1:]

        return [m | {"content": self._special.sub(mark, m["content"])} for m in messages]

    def _encode_turns(self, turns: Messages, prompt: bool) -> tuple[list[int], list, Callable]:
        """Their ids, where each lies in the text, and the function that wrote that text."""
        is_typed = any(MARK in turn["content"] for turn in turns)
        tokenizer, names, usual_ids = self._renamed if is_typed else (self.inner, {}, {})

        def write(turns: Messages, prompt: bool) -> str:
            text = self.render(turns, prompt=prompt)
            if is_typed:
                text = self._special.sub(lambda token: names[token[0]], text).replace(MARK, "")
            return text

        encoding = _encoding(tokenizer, write(turns, prompt))
        return [usual_ids.get(i, i) for i in encoding.ids], encoding.offsets, write

    def _special_tokens(self) -> dict[int, Any]:
        added = self.inner.get_added_tokens_decoder().items()
        return {i: token for i, token in added if token.special and len(token.content) > 1}

    @cached_property
    def _special(self) -> re.Pattern[str]:
        tokens = sorted((t.content for t in self._special_tokens().values()), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, tokens)) or "(?!)")

    @cached_property
    def _renamed(self) -> tuple[Any, dict[str, str], dict[int, int]]:
        """That second tokenizer, each special token's name in it, and the usual id for its id."""
        library, names, usual_ids = extra("tokenizers"), {}, {}
        tokenizer = library.Tokenizer.from_str(self.inner.to_str())
        for i, token in self._special_tokens().items():
            name = names[token.content] = f"\ufdd1{SECRET}{i}\ufdd1"
            flags = {key: getattr(token, key) for key in ("lstrip", "rstrip", "normalized")}
            tokenizer.add_tokens([library.AddedToken(name, **flags)])
            usual_ids[tokenizer.token_to_id(name)] = i
        tokenizer.encode_special_tokens = True
        return tokenizer, names, usual_ids


def _encoding(tokenizer: Any, text: str, bare: bool = True) -> Any:
    if not isinstance(text, str):
        raise InputError(f"The text must be a string, not {type(text).__name__}.")
    return tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=not bare)
