"""Chat templates: the Jinja programs that write a conversation as the text that a model reads."""

import json
from datetime import datetime
from functools import cache
from typing import Any

from d2lib.pretrained.files import extra

# For fine-tuning a model that has no template of its own on conversations.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)


@cache
def compile_template(source: str) -> Any:
    """The template, with the tags, filters and functions that transformers gives it."""

    class Generation(extra("jinja2.ext").Extension):  # type: ignore[misc]
        """`{% generation %}` marks an answer for transformers. It writes only what it encloses."""

        tags = frozenset({"generation"})

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(["name:endgeneration"], drop_needle=True)

    # A template is a program from a stranger. The sandbox lets it do nothing but write text.
    sandbox = extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", Generation]
    )
    sandbox.filters["tojson"] = _to_json  # Jinja's own escapes its result for HTML
    sandbox.globals |= {"raise_exception": _refuse, "tools": None, "documents": None}
    sandbox.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return sandbox.from_string(source)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> None:
    raise ValueError(message)
