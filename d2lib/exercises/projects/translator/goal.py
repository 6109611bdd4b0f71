"""The translator's last step: BLEU on English sentences that training never saw."""

from collections import Counter

from d2lib.data.pairs.files import Pair
from d2lib.data.pairs.loading import load_pairs, split_pairs
from d2lib.data.tokens.sentences import tokenize
from d2lib.exercises.exercise import Function, Goal, WrongAnswer
from d2lib.exercises.projects.translator.solutions import train_translator
from d2lib.metrics.bleu import corpus_bleu


def easy_pairs() -> tuple[list[Pair], list[Pair]]:
    """The short sentences of common words, split as in the chapters on translation."""
    shortest = load_pairs("tatoeba-fra")[:40_000]
    words = [tokenize(f"{english} {french}") for english, french in shortest]
    counts = Counter(word for row in words for word in row)
    easy = [pair for pair, row in zip(shortest, words) if min(counts[word] for word in row) >= 20]
    return split_pairs(easy, held_out=0.06)


def translation_of(translate: Function, english: str) -> str:
    tokens = translate(english)
    if not isinstance(tokens, list | tuple) or not all(isinstance(t, str) for t in tokens):
        raise WrongAnswer(
            "`translate` must return a list of French tokens, each a string. "
            f"For {english!r} it returned {tokens!r:.80}."
        )
    if special := [token for token in tokens if token in ("<pad>", "<bos>", "<eos>")]:
        raise WrongAnswer(
            f"The translation of {english!r} holds {special[0]}. Return only its words and "
            "punctuation, and make the vocabularies with use_special_tokens=True."
        )
    return " ".join(tokens)


def held_out_bleu(train: Function, data: tuple[list[Pair], list[Pair]]) -> float:
    """The answer sees no held-out French, so it cannot lean on teacher forcing."""
    train_pairs, held_out = data
    translate = train(list(train_pairs))
    if not callable(translate):
        raise WrongAnswer(
            f"Return the function `translate`, without calling it. You returned {translate!r:.80}."
        )
    test = dict(held_out)  # one reference for each sentence
    hypotheses = [translation_of(translate, english) for english in test]
    references = [" ".join(tokenize(french)) for french in test.values()]
    for english, ours, theirs in list(zip(test, hypotheses, references))[40::150]:
        print(f"{english}\n    model:     {ours}\n    reference: {theirs}")
    return corpus_bleu(hypotheses, references)


EXERCISES = [
    Goal(
        name="mt_translator",
        solution=train_translator,
        data=easy_pairs,
        measure=held_out_bleu,
        measured="held-out BLEU",
        target=40,
        higher_is_better=True,
        forbidden=(
            *("load_pairs", "PairBatches", "encode_sentences"),
            *("Encoder", "Decoder", "EncoderDecoder", "Transformer", "Attention"),
            *("train_ch7", "train_translator", "train_step", "fit"),
            *("translate_tokens", "greedy_search", "beam_search"),
        ),
    )
]
