"""Checks of byte-pair training and of the tokenizer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from d2lib.exercises.exercise import Case, Exercise, Function, variant
from d2lib.exercises.projects.gpt.solutions import Tokenizer, learn_merges


def random_text(rng: np.random.Generator, num_words: int) -> str:
    """Few words of few letters, so that pairs repeat, overlap and tie."""
    words = ["".join(rng.choice(list("aabné語"), rng.integers(1, 6))) for _ in range(8)]
    gaps = [" ", " ", " ", ", ", ".\n", "  "]
    return "".join(f"{rng.choice(words)}{rng.choice(gaps)}" for _ in range(num_words))


def merge_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"text": "abab", "num_merges": 1}
    yield {"text": "low lower lowest", "num_merges": 3}
    yield {"text": "low lower lowest", "num_merges": 10}  # the pairs run out
    yield {"text": "no no no abab", "num_merges": 2}  # a repeated piece counts each time
    yield {"text": "baba dcdc", "num_merges": 0}
    yield {"text": "dcdc baba", "num_merges": 1}  # the smallest pair is not the first one seen
    yield {"text": "aaa", "num_merges": 2}  # overlapping pairs both count
    yield {"text": "aaab\naaab", "num_merges": 3}  # but only the left one is merged
    yield {"text": "a.a.a.", "num_merges": 2}  # no piece has a pair
    yield {"text": "été", "num_merges": 2}
    yield {"text": "", "num_merges": 2}
    for num_words, num_merges in (10, 6), (40, 40):
        yield {"text": random_text(rng, num_words), "num_merges": num_merges}


def tokenizer_cases(rng: np.random.Generator) -> Iterator[Case]:
    def case(merges: list[tuple[int, int]], text: str, ids: list[int]) -> Case:
        return {"merges": merges, "text": text, "ids": ids}

    yield case([(97, 98)], "abc", [99, 256])
    yield case([(98, 99), (97, 98)], "abc ab", [257, 256])  # the earlier merge wins, not the left
    yield case([(99, 98), (98, 97)], "cba", [256, 257])  # nor the pair of the smaller ids
    yield case([(97, 97), (256, 256)], "aaa aaaaa", [257, 97])
    yield case([(97, 32), (97, 46)], "a a.", [256, 257])  # merges stay inside a piece
    yield case([], "", [])
    yield case([], "é\t 🙂\r\n", [195, 169, 0, 127])
    yield case([(97, 195)], "aé", [256, 169])  # a token ends inside a character
    yield case([], "a", [97, 195, 98, 255])  # no valid UTF-8
    for num_words in 5, 20:
        merges = learn_merges(random_text(rng, 40), 25)
        ids = rng.integers(250, 256 + len(merges), 6).tolist()
        yield case(merges, random_text(rng, num_words), ids)


def run_tokenizer(
    make: Function, merges: list[tuple[int, int]], text: str, ids: list[int]
) -> dict[str, Any]:
    tokenizer = make(merges)
    encoded = list(tokenizer.encode(text))
    return {
        "vocab_size": tokenizer.vocab_size,
        "encode(text)": encoded,
        "decode(ids)": tokenizer.decode(ids),
        "decode(encode(text))": tokenizer.decode(encoded),
        "encode(text), called a second time": tokenizer.encode(text),
    }


EXERCISES = [
    Exercise(
        name="gpt_merges",
        solution=learn_merges,
        cases=merge_cases,
        forbidden=("BytePairEncoder",),
        mistakes={
            "Each distinct piece was counted once. Weight its pairs by how often it occurs.": (
                variant(learn_merges, "re.findall(PIECE, text)", "set(re.findall(PIECE, text))")
            ),
            "Your merges cross the borders of pieces. Cut the text with PIECE first.": variant(
                learn_merges, "re.findall(PIECE, text)", "[text]"
            ),
            "You started from characters. Start from the bytes of `piece.encode()`.": variant(
                learn_merges, "list(piece.encode())", "list(map(ord, piece))"
            ),
            "Of equally common pairs you took the largest. Take the smallest.": variant(
                learn_merges, "best = min(", "best = max("
            ),
            "Of equally common pairs you took the one seen first, as most_common and max do. Take "
            "the smallest.": variant(
                learn_merges,
                "min(pair for pair, count in counts.items() if count == most)",
                "next(p for ids in spelling.values() for p in pairwise(ids) if counts[p] == most)",
            ),
            "You merged pairs that occur only once. Stop when no pair occurs twice.": variant(
                learn_merges, "most < 2", "most < 1"
            ),
        },
    ),
    Exercise(
        name="gpt_tokenizer",
        solution=Tokenizer,
        cases=tokenizer_cases,
        run=run_tokenizer,
        compared="Tokenizer(merges), and what its methods give",
        forbidden=("BytePairEncoder",),
        mistakes={
            "encode merges the leftmost pair first. Follow the order of `merges`.": variant(
                Tokenizer, "min(possible)", "min(possible, key=lambda found: found[1])"
            ),
            "encode merges the pair of the smallest ids first. Follow the order of `merges`.": (
                variant(Tokenizer, "min(possible)", "min(possible, key=lambda x: ids[x[1] :][:2])")
            ),
            "encode merges across the borders of pieces. Cut the text with PIECE first.": variant(
                Tokenizer, "re.findall(PIECE, text)", "[text]"
            ),
            "decode turns each token into text alone, but a character may span several. Join "
            "the bytes first.": variant(
                Tokenizer,
                'b"".join(self.tokens[token] for token in ids).decode(errors="replace")',
                '"".join(self.tokens[token].decode(errors="replace") for token in ids)',
            ),
            "decode fails on bytes that are not valid UTF-8, which a model may well write. Pass "
            'errors="replace".': variant(Tokenizer, 'errors="replace"', ""),
            "bytes(i) is i bytes of zero. The single byte i is bytes([i]).": variant(
                Tokenizer, "bytes([byte])", "bytes(byte)"
            ),
            'decode drops the bytes that are not valid UTF-8. Pass errors="replace".': variant(
                Tokenizer, '"replace"', '"ignore"'
            ),
        },
    ),
]
