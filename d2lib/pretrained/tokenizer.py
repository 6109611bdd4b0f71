"""A pretrained model's own tokenizer, and its way of writing a conversation as text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from d2lib.data.files import read_text
from d2lib.data.texts.conversations import Messages
from d2lib.data.tokens.vocab import Vocab
from d2lib.pretrained.files import ModelFiles, extra
from d2lib.runtime.errors import InputError

# For fine-tuning a model that has no template of its own on conversations.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)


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
        return self._encoding(text).ids

    def tokenize(self, text: str) -> list[str]:
        return self.vocab.to_tokens(self.encode(text))

    def decode(self, ids: Sequence[int]) -> str:
        return self.inner.decode(list(ids), skip_special_tokens=False)

    def join(self, tokens: Sequence[str]) -> str:
        return self.decode(self.vocab[list(tokens)])

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of `ids` as they come. A character may take several, and waits for them all."""
        decoder = extra("tokenizers.decoders").DecodeStream(skip_special_tokens=False)
        for i in after:  # in some tokenizers, a word's space depends on what came before
            decoder.step(self.inner, i)
        return filter(None, (decoder.step(self.inner, i) for i in ids))

    def encode_prompt(self, messages: Messages) -> list[int]:
        """The ids of a conversation, up to where the assistant's next answer starts."""
        return self._encoding(self.render(messages, prompt=True), bare=True).ids

    def encode_conversation(self, messages: Messages) -> tuple[list[int], list[bool]]:
        """The ids of a conversation, and for each whether the assistant wrote it."""
        text, spans = self.render(messages), []
        for i in (i for i, message in enumerate(messages) if message["role"] == "assistant"):
            before, after = self.render(messages[:i], prompt=True), self.render(messages[: i + 1])
            if not (text.startswith(after) and after.startswith(before)):
                raise InputError(f"The chat template of {self.name} rewrites earlier turns.")
            spans.append(range(len(before) + 1, len(after.rstrip()) + 1))  # with the turn's end
        encoding = self._encoding(text, bare=True)
        return encoding.ids, [any(end in span for span in spans) for _, end in encoding.offsets]

    def render(self, messages: Messages, *, prompt: bool = False) -> str:
        """The conversation in the chat template. With `prompt`, the assistant's turn is opened."""
        if not isinstance(self.template, str):
            raise InputError(
                f"{self.name} has no chat template: it only continues a text, as `d2lib sample` "
                "shows. For a chat, try HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        # A template is a program from a stranger. The sandbox lets it do nothing but write text.
        sandbox = extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        turns = [message | {"content": self._as_text(message["content"])} for message in messages]
        try:
            return sandbox.from_string(self.template).render(
                self.named, messages=turns, add_generation_prompt=prompt, raise_exception=_refuse
            )
        except Exception as error:
            raise InputError(f"The chat template of {self.name} failed: {error}") from None

    def _as_text(self, content: str) -> str:
        """Someone who types a special token, such as <|im_end|>, has not ended their turn."""
        for token in self.inner.get_added_tokens_decoder().values():
            if token.special and len(token.content) > 1:
                content = content.replace(
                    token.content, f"{token.content[0]}\u200b{token.content[1:]}"
                )
        return content

    def _encoding(self, text: str, bare: bool = False) -> Any:
        if not isinstance(text, str):
            raise InputError(f"The text must be a string, not {type(text).__name__}.")
        return self.inner.encode(
            text.encode(errors="replace").decode(), add_special_tokens=not bare
        )


def _refuse(message: str) -> None:
    raise ValueError(message)
