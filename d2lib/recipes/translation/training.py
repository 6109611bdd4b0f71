"""A translator from sentence pairs, in one call: what `d2lib train-translator` runs."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import mxnet as mx

from d2lib.data.columns import Columns, Layout, checked_columns
from d2lib.data.files import Source
from d2lib.data.overlap import sources_without, unseen
from d2lib.data.pairs.batches import PairBatches
from d2lib.data.pairs.files import Pair
from d2lib.data.pairs.loading import PAIR_SETS, checked_pairs, read_pairs, split_pairs
from d2lib.data.tokens.sentences import TextStyle, split_sentences, tokenize
from d2lib.data.tokens.subwords import SubwordTokenizer
from d2lib.data.tokens.vocab import Vocab
from d2lib.recipes.run import (
    check_size,
    choices,
    configure,
    find_source,
    train_run,
)
from d2lib.recipes.translation.model import Translator, build_translator
from d2lib.recipes.translation.names import RenamingBatches
from d2lib.recipes.translation.numbers import keeps_numbers
from d2lib.recipes.translation.settings import (
    MERGES,
    SMALL_FILE,
    TranslatorSettings,
    build_updater,
    default_settings,
    step_activations,
    training_loss,
)
from d2lib.runtime.console import say, warn
from d2lib.runtime.engine.contexts import initialize, own_random_numbers, set_seed, try_gpu
from d2lib.runtime.errors import InputError, refuse_unused
from d2lib.seq2seq import seq2seq_loss
from d2lib.training.runs import RunFolder

HELD_OUT, MOST_HELD_OUT = 0.05, 500  # the share and the number of source sentences
MOST_WORDS = 200_000  # of a language, that a run with byte pairs lists as seen


@own_random_numbers()
def train_translator(
    source: Source | None = None,
    *,
    target: Source | None = None,
    pairs: Sequence[Pair] | None = None,
    valid: Source | Sequence[Pair] | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
    out: Source | None = None,
    save: bool = False,
    resume: bool = False,
    ctx: mx.Context | None = None,
    report: Callable[[str], object] = say,
    progress: bool = False,
    plot: bool = True,
    **chosen: Any,
) -> Translator:
    """Train on sentence pairs, and keep the epoch that does best on held-out source sentences.

    Args:
        source: As in `load_pairs`, with `target`, `encoding`, `header` and `columns`. By default
            `phrasebook`, or the run's own on resume.
        pairs: The pairs themselves, in place of a source.
        valid: A table of pairs, or the pairs themselves, to hold out in place of a split.
        **chosen: Any of `model` ("transformer" or "attention"), `epochs`, `seed`, `num_hiddens`,
            `num_layers`, `dropout`, `batch_size`, `lr`, `smoothing`, `sampled_words`, `merges`,
            `min_freq` and `max_len`. The others suit the model and the pairs.

    The other arguments are those of `train_language_model`.
    """
    chosen = choices(TranslatorSettings, chosen)
    run = RunFolder(out, Translator.kind, resume=resume)
    if ((run.saved.config if run.saved else {}) | chosen).get("merges"):
        refuse_unused("on byte pairs, which spell any word", min_freq=chosen.get("min_freq"))
    where: dict[str, Any] = {"source": source, "target": target, "encoding": encoding}
    where["valid"] = None if isinstance(valid, list | tuple) else valid
    where |= {"header": header, "columns": checked_columns(columns)}
    layout: Layout | None = None
    if pairs is None:
        if source is None and target is not None and not run.saved:
            raise InputError("A target file needs a source file beside it.")
        where = find_source(run, "phrasebook", PAIR_SETS, **where)
        pairs, layout = run.reader(read_pairs)(
            **{key: where[key] for key in where if key != "valid"}
        )
    elif source is not None or target is not None:
        raise InputError("Give a source or pairs, not both.")
    if where["valid"] is not None:
        run.reader(sources_without)(where["valid"], [where["source"] or ""])
        how = {key: where[key] for key in ("encoding", "header", "columns")}
        valid = read_pairs(where["valid"], **how, like=layout)[0]
    elif where["source"] in (None, "phrasebook") or where["target"]:
        refuse_unused("unless the pairs are in a table", header=header, columns=columns)
    given: Any = [] if valid is None else checked_pairs(valid)  # type: ignore[arg-type]
    texts = list(chain(*checked_pairs(pairs), *given))
    if not all(isinstance(text, str) for text in texts):
        raise InputError("Each pair must be two strings: a sentence and its translation.")
    chosen = configure(run, TranslatorSettings, chosen, where, texts, PAIR_SETS)
    if given := run.reader(unseen)(pairs, given, lambda pair: tuple(tokenize(pair[0]))):
        train_pairs, valid_pairs = pairs, given
    else:
        train_pairs, valid_pairs = split_pairs(pairs, HELD_OUT, at_most=MOST_HELD_OUT)
    if "min_freq" in chosen and "merges" not in chosen:
        warn("--min-freq is a limit on words, so the tokens are whole words, not byte pairs.")
    chosen.setdefault("merges", 0 if "min_freq" in chosen else MERGES)
    chosen.setdefault("min_freq", 1 if len(pairs) < SMALL_FILE else 2)
    vocabs, num_words = _learn_vocabs(train_pairs, chosen["merges"], chosen["min_freq"])
    vocabs = run.saved.vocabs if run.saved else vocabs | {"layout": layout}
    settings = default_settings(chosen, len(train_pairs), num_words)
    trained = build_translator(asdict(settings), vocabs)
    src_vocab, tgt_vocab = sides = trained.src_vocab, trained.tgt_vocab
    ctx, sizes = ctx or try_gpu(), (settings.batch_size, settings.max_len)
    batches: PairBatches
    if settings.merges:
        words = trained.style.capitals, set(vocabs["source"])
        batches = RenamingBatches(train_pairs, src_vocab, *words, *sizes, ctx=ctx)
    else:
        batches = PairBatches(train_pairs, *sides, *sizes, ctx=ctx)
    held_out = PairBatches(valid_pairs, *sides, *sizes, shuffle=False, truncate=True, ctx=ctx)
    if too_long := batches.too_long + held_out.too_long:
        total = len(train_pairs) + len(valid_pairs)
        warnings.warn(
            f"{too_long:,} of {total:,} pairs are longer than {settings.max_len} tokens, and "
            "are not trained on. Raise the limit with --max-len or max_len=.",
            stacklevel=2,
        )

    rows = min(settings.batch_size, batches.num_pairs)
    check_size(run, trained.model, step_activations(settings, rows, batches.longest))
    set_seed(settings.seed)
    initialize(trained.model, mx.init.Xavier(), ctx)
    model, trained.valid_pairs = trained.model, valid_pairs
    tokens = f"{len(src_vocab):,} source and {len(tgt_vocab):,} target words"
    if settings.merges:
        tokens = f"{len(src_vocab):,} byte-pair tokens for both languages"
    if layout and (layout.used or layout.indices != [0, 1]):
        report(layout.describe("sentences", "translations"))
    report(f"{batches.num_pairs:,} pairs to train on, {len(valid_pairs):,} held out; {tokens}")

    return train_run(
        trained,
        run,
        lambda batch: training_loss(model, batch, settings),
        lambda: batches,
        build_updater(settings, model, len(batches)),
        save=save,
        report=report,
        validate=lambda: seq2seq_loss(model, held_out),
        progress=len(batches) if progress else None,
        plot=plot,
    )


def _learn_vocabs(pairs: Sequence[Pair], merges: int, min_freq: int) -> tuple[dict[str, Any], int]:
    """What a run keeps about the two languages, and how many target words there are to learn."""
    source, target = (Counter(chain.from_iterable(map(tokenize, side))) for side in zip(*pairs))
    several = sum(len(split_sentences(sentence)) > 1 for sentence, _ in pairs)
    vocabs: dict[str, Any] = {
        "source": list(Vocab(source, min_freq, use_special_tokens=True)),
        "target": list(Vocab(target, min_freq, use_special_tokens=True)),
        "style": TextStyle.learn(translation for _, translation in pairs).to_dict(),
        "by_sentence": several < 0.2 * len(pairs),
        "keeps_numbers": keeps_numbers(pairs),
    }
    num_words = len(vocabs["target"])
    if merges:
        subwords = SubwordTokenizer.train(source + target, merges)
        vocabs["merges"] = subwords.encoder.merges
        vocabs["pieces"] = list(subwords.vocab(source + target))
        for side, counts in ("source", source), ("target", target):
            vocabs[side] = [word for word, _ in counts.most_common(MOST_WORDS)]
    return vocabs, num_words
