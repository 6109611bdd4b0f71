import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2lib import BytePairEncoder, InputError, load_text, split_corpus
from d2lib.data.tokens.bpe import _count_pieces, split_pieces

REPETITIVE = st.text("aab 时间\n.", max_size=150)


def joined(word, pair):
    out, i = [], 0
    while i < len(word):
        size = 2 if tuple(word[i : i + 2]) == pair else 1
        out.append("".join(word[i : i + size]))
        i += size
    return out


def recount_everything(text, num_merges):
    words, merges = [list(piece) for piece in split_pieces(text)], []
    for _ in range(num_merges):
        counts = Counter(pair for word in words for pair in zip(word, word[1:]))
        best = min(counts, key=lambda pair: (-counts[pair], pair), default=None)
        if counts[best] < 2:
            break
        merges.append(best)
        words = [joined(word, best) for word in words]
    return merges, [token for word in words for token in word]


@given(REPETITIVE, st.integers(0, 30))
def test_equals_recounting_after_every_merge(text, num_merges):
    bpe = BytePairEncoder.train(text, num_merges)
    assert (bpe.merges, bpe.tokenize(text)) == recount_everything(text, num_merges)


def test_equals_recounting_on_real_text():
    text = load_text()[:4000]
    bpe = BytePairEncoder.train(text, 120)
    assert len(bpe.merges) == 120
    assert (bpe.merges, bpe.tokenize(text)) == recount_everything(text, 120)


@given(REPETITIVE, st.text() | REPETITIVE)
def test_tokens_join_to_the_text(training, text):
    assert "".join(BytePairEncoder.train(training, 20).tokenize(text)) == text


@pytest.mark.parametrize("text", [" " * 100 + "x", "a" * 100, "\r\n\t\x1c\u3000\0", "9" * 70])
def test_long_runs_and_odd_spaces_survive(text):
    assert "".join(BytePairEncoder.train(text, 20).tokenize(text)) == text


def test_pieces_keep_vowel_signs_and_end_at_chinese_punctuation():
    assert list(split_pieces("हिन्दी 时间，机器。")) == ["हिन्दी", " 时间", "，", "机器", "。"]


def test_merges_survive_json():
    text = '时间机器，时间旅行。"a\\b" "a\\b"'
    bpe = BytePairEncoder.train(text, 10)
    loaded = BytePairEncoder(json.loads(json.dumps(bpe.merges)))
    assert loaded.merges == bpe.merges
    assert loaded.tokenize(text) == bpe.tokenize(text)
    assert "时间" in loaded.tokenize(text)


def test_vocab_has_the_tokens_that_training_merged_away():
    bpe = BytePairEncoder.train("abc,abc,abc", 5)
    vocab = bpe.vocab("abc,abc,abc")
    assert vocab.idx_to_token == ["<unk>", "abc", ",", "a", "ab", "b", "c"]
    assert vocab[bpe.tokenize("abz")] == [4, vocab.unk]


def test_shortens_held_out_text():
    training, held_out = split_corpus(load_text()[:60000])
    assert len(BytePairEncoder.train(training, 500).tokenize(held_out)) < 0.5 * len(held_out)


@pytest.mark.parametrize("merges", ["text", None, ["ab"], [("a",)], [("a", "")], [("a", 1)]])
def test_bad_merges_are_refused(merges):
    with pytest.raises(InputError, match="pair"):
        BytePairEncoder(merges)


@pytest.mark.parametrize("text, count, message", [(b"ab", 1, "string"), ("ab", -1, "num_merges")])
def test_bad_training_arguments_are_refused(text, count, message):
    with pytest.raises(InputError, match=message):
        BytePairEncoder.train(text, count)


@given(st.text("ab1, \n\t\u00a0", max_size=80))
def test_counting_by_words_finds_the_same_pieces(text):
    assert _count_pieces(text) == Counter(split_pieces(text))


def test_so_it_does_across_its_blocks():
    text = "one two,  three\n four " * 50_000
    assert _count_pieces(text) == Counter(split_pieces(text))
