"""Conversations in the layouts that people have them in. All are generated."""

import json
from pathlib import Path

import pytest

import d2lib

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
Q, A = "Où est-il,\nthe key?", 'Under the "mat".'


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


ASKED, ANSWERED = turn("user", Q), turn("assistant", A)
LAYOUTS = {
    "openai": {"messages": [ASKED, ANSWERED]},
    "parts": {"messages": [turn("User", [{"type": "text", "text": Q}]), turn("ASSISTANT", A)]},
    "sharegpt": {"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": A}]},
    "alpaca": {"instruction": Q, "input": "", "output": A},
    "trl": {"prompt": Q, "completion": A, "label": True},
    "trl-lists": {"prompt": [ASKED], "completion": [ANSWERED]},
    "unanswered-end": {"messages": [ASKED, ANSWERED, turn("user", "Thanks")]},
}


def load(*records):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    return d2lib.load_conversations("a.jsonl")


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_conversation_in_lines_or_in_an_array(name):
    Path("a.json").write_text(json.dumps([LAYOUTS[name]] * 2, indent=2), "utf-8-sig")
    wanted = [[ASKED, ANSWERED]] * 2
    assert load(LAYOUTS[name], LAYOUTS[name]) == d2lib.load_conversations("a.json") == wanted


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
def test_a_table_gives_it_too(name, mark):
    row = f'"{Q}"{mark}"{A.replace(chr(34), chr(34) * 2)}"\r\n'
    Path(name).write_bytes(f"Question{mark}Answer\r\n{row}{row}".encode("utf-8-sig"))
    assert d2lib.load_conversations(name) == [[ASKED, ANSWERED]] * 2


def test_system_context_and_input_are_in_the_prompt():
    record = {"system": "Be brief.", "context": "A note.", "instruction": "Do", "input": "this"}
    wanted = [turn("system", "Be brief."), turn("user", "A note.\n\nDo\n\nthis"), ANSWERED]
    assert load(record | {"output": A}) == [wanted]


def test_an_answer_of_weight_zero_and_those_in_a_prompt_are_context():
    context = [ASKED, turn("assistant", "No idea.", weight=0), ASKED]
    as_prompt = [ASKED, turn("assistant", "No idea."), ASKED]
    records = {"messages": [*context, ANSWERED]}, {"prompt": as_prompt, "completion": [ANSWERED]}
    assert load(*records) == [[*context, ANSWERED]] * 2


@pytest.mark.parametrize(
    ("record", "why"),
    [
        ({"prompt": Q, "completion": "Wrong", "label": False}, '"label": false'),
        ({"messages": [ASKED, turn("assistant", A, weight=0)]}, "no answer to learn"),
        ({"messages": [ASKED, turn("assistant", None, tool_calls=[{"id": 1}])]}, "tool calls"),
        ({"messages": [turn("user", [{"type": "image_url"}]), ANSWERED]}, "a picture"),
    ],
)
def test_what_cannot_be_learned_is_left_out_and_named(record, why):
    with pytest.warns(UserWarning, match=f"left out line 2 .*{why}"):
        assert load(LAYOUTS["openai"], record) == [[ASKED, ANSWERED]]


def test_a_key_that_is_not_used_is_named():
    with pytest.warns(UserWarning, match="did not use 'tools', 'rejected'"):
        load({"tools": ["a"], "prompt": Q, "chosen": A, "rejected": "No."})


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"q": Q, "a": A}, "line 2 is no conversation: it has the keys 'q', 'a'"),
        ({"messages": [turn("narrator", Q), ANSWERED]}, "line 2 has the role 'narrator'"),
        ({"messages": [ASKED, turn("assistant", A, weight=0.5)]}, "line 2 has the weight 0.5"),
        ({"text": Q}, "line 2: the file mixes"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(record, message):
    with pytest.raises(d2lib.InputError, match=message):
        load(LAYOUTS["openai"], record)
