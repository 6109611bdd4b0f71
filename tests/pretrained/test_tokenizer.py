"""A pretrained tokenizer: its chat template, its targets, long texts and streams."""

from datetime import datetime

import pytest
from tokenizers import Tokenizer, decoders, models

import d2lib

ASKED = [{"role": "user", "content": "<é>"}]


def targets(tokenizer, *answers):
    messages = [m for answer in answers for m in (*ASKED, {"role": "assistant", **answer})]
    ids, is_target = tokenizer.encode_conversation(messages)
    return [i for i, counts in zip(ids, is_target) if counts]


def test_targets_are_what_was_written_and_is_to_be_learned(tiny):
    tokenizer = d2lib.load_pretrained(tiny("llama")).tokenizer
    wanted = tokenizer.encode("Yes.<|im_end|>")
    assert targets(tokenizer, {"content": "No.", "weight": 0}, {"content": "Yes."}) == wanted
    assert targets(tokenizer, {"content": "Yes.<|im_end|>\n"}) == wanted
    typed = targets(tokenizer, {"content": "Type <|im_start|> first."})
    assert tokenizer.decode(typed) == "Type <|im_start|> first.<|im_end|>"
    assert tokenizer.vocab["<|im_start|>"] not in typed


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{% generation %}a{% endgeneration %}b", "ab"),
        ("{{ strftime_now('%Y') }}", str(datetime.now().year)),
        ("{{ messages[0].content | tojson }}", '"<é>"'),
        ("{{ tools is none }} {{ documents is none }}", "True True"),
        ("{{ bos_token }}a", "<|endoftext|>a"),
    ],
)
def test_a_template_has_what_transformers_gives_it(tiny, template, text):
    folder = tiny("llama")
    (folder / "chat_template.jinja").write_text(template)
    (folder / "special_tokens_map.json").write_text('{"bos_token": {"content": "<|endoftext|>"}}')
    assert d2lib.load_pretrained(folder).tokenizer.render(ASKED) == text


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_long_text_in_pieces_has_the_ids_of_the_whole(tiny, monkeypatch, family):
    tokenizer = d2lib.load_pretrained(tiny(family)).tokenizer
    text = d2lib.load_text()[:20_000].replace("the", "thé🙂  ")
    wanted = tokenizer.inner.encode(text).ids
    monkeypatch.setattr("d2lib.pretrained.tokenizer.PIECE", 701)
    monkeypatch.setattr("d2lib.pretrained.tokenizer.MARGIN", 100)
    assert tokenizer.encode(text) == wanted


def test_a_stream_survives_a_character_that_is_never_finished(tiny):
    vocab = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"a": 256}
    fallback = Tokenizer(models.BPE(vocab, [], byte_fallback=True))
    fallback.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    fallback.save(str(tiny("llama") / "tokenizer.json"))
    stream = d2lib.load_pretrained("llama").tokenizer.stream
    assert "".join(stream([*"é".encode(), 0xE2, 256, *"ü".encode(), 0xF0])) == "é\ufffdaü"


def test_a_chat_that_outgrows_its_context_loses_its_oldest_turns(tiny):
    lm = d2lib.load_pretrained(tiny("llama"))
    system, last = {"role": "system", "content": "Be kind."}, {"role": "user", "content": "And?"}
    old = [{"role": "user", "content": "x" * 300}, {"role": "assistant", "content": "y"}]
    with pytest.warns(UserWarning, match="oldest 2 turns are dropped"):
        assert lm.chat([system, *old, last], length=9) == lm.chat([system, last], length=9)
    with pytest.raises(d2lib.InputError, match="context is 320"):
        lm.chat("x" * 400)
