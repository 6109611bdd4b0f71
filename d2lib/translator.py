"""A translator from sentence pairs, in one call: what `train-translator` and `translate` run."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any

import mxnet as mx

from d2lib import checkpoint
from d2lib import translator_recipes as recipes
from d2lib.bleu import bleu_interval, bleu_tokenizer, text_bleu
from d2lib.data.files import Source
from d2lib.data.nmt import PairBatches, build_vocabs
from d2lib.data.pairs import Pair, checked_pairs, load_pairs, split_pairs
from d2lib.data.vocab import Vocab
from d2lib.data.words import TextStyle, detokenize, tokenize
from d2lib.errors import InputError, one_of
from d2lib.history import History, TrainResult
from d2lib.runs import RunFolder, digest
from d2lib.runtime import set_seed, try_gpu
from d2lib.seq2seq import Alignment, align, seq2seq_loss, translate_tokens
from d2lib.training import MAX_TOKEN_LOSS, fit, say
from d2lib.translator_recipes import TranslatorSettings

__all__ = ["Translator", "evaluate_translator", "load_translator", "train_translator"]

KIND = "translator"
HELD_OUT, MOST_HELD_OUT = 0.05, 500  # the share and the number of source sentences


@dataclass(repr=False, kw_only=True)
class Translator(TrainResult):
    """A trained `.model` with its vocabularies. Just after training, it has `.valid_pairs`."""

    src_vocab: Vocab
    tgt_vocab: Vocab
    style: TextStyle
    settings: TranslatorSettings
    valid_pairs: Sequence[Pair] = ()
    folder: Path | None = None

    def translate(self, text: Any, *, beam_size: int = 1, length_penalty: float = 1.0) -> Any:
        """Readable text for a sentence, or a list of them for a list. A beam of 1 is greedy."""
        sentences, limit = [text] if isinstance(text, str) else list(text), self.settings.max_len
        if cut := sum(len(tokenize(sentence)) > limit for sentence in sentences):
            message = f"Only the first {limit} tokens of {cut} long line(s) are translated."
            warnings.warn(message, stacklevel=2)
        search: dict[str, Any] = {"beam_size": beam_size, "length_penalty": length_penalty}
        found = translate_tokens(
            self.model, sentences, self.src_vocab, self.tgt_vocab, limit, **search
        )
        lines = [detokenize(tokens, self.style) for tokens in found]
        return lines[0] if isinstance(text, str) else lines

    def evaluate(self, pairs: Sequence[Pair], *, beam_size: int = 1) -> dict[str, Any]:
        """Lower-cased BLEU with its 95% bootstrap interval, and the share of exact matches."""
        if not checked_pairs(pairs):
            raise InputError("There are no pairs to evaluate on.")
        sentences, references = map(list, zip(*pairs))
        lines = self.translate(sentences, beam_size=beam_size)
        low, high = bleu_interval(lines, references)
        exact = sum(tokenize(line) == tokenize(wanted) for line, wanted in zip(lines, references))
        return {
            "bleu": text_bleu(lines, references),
            "bleu_low": low,
            "bleu_high": high,
            "exact": exact / len(pairs),
            "sentences": len(pairs),
            "tokenizer": bleu_tokenizer(references),
        }

    def align(self, sentence: str) -> Alignment:
        """The attention weights of the sentence's translation, with the tokens of both."""
        return align(self.model, sentence, self.src_vocab, self.tgt_vocab, self.settings.max_len)


def train_translator(
    source: Source | None = None,
    *,
    target: Source | None = None,
    pairs: Sequence[Pair] | None = None,
    encoding: str | None = None,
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
        source: As in `load_pairs`, with `target` and `encoding`. By default `phrasebook`, or the
            run's own on resume.
        pairs: The pairs themselves, in place of a source.
        **chosen: Any of `model` ("transformer" or "attention"), `epochs`, `seed`, `num_hiddens`,
            `num_layers`, `dropout`, `batch_size`, `lr`, `smoothing`, `sampled_words`, `min_freq`
            and `max_len`. The others suit the model and the pairs.

    The other arguments are those of `train_language_model`.
    """
    for name in chosen:
        one_of("A setting", name, [setting.name for setting in fields(TranslatorSettings)])
    chosen = {name: value for name, value in chosen.items() if value is not None}
    TranslatorSettings(**chosen)
    run = RunFolder(out, KIND, resume=resume)
    pairs, data = _read(run, pairs, source=source, target=target, encoding=encoding)
    with checkpoint.reading(out or ""):
        chosen = run.configure(chosen, {}, data)  # on resume, all that was saved
        TranslatorSettings(**chosen)

    train_pairs, valid_pairs = split_pairs(pairs, HELD_OUT, at_most=MOST_HELD_OUT)
    chosen.setdefault("min_freq", 1 if len(pairs) < recipes.SMALL_FILE else 2)
    src_vocab, tgt_vocab = vocabs = build_vocabs(train_pairs, chosen["min_freq"])
    settings = recipes.default_settings(chosen, len(train_pairs), len(tgt_vocab))
    run.config = asdict(settings)
    ctx, sizes = ctx or try_gpu(), (settings.batch_size, settings.max_len)
    batches = PairBatches(train_pairs, *vocabs, *sizes, ctx=ctx)
    held_out = PairBatches(valid_pairs, *vocabs, *sizes, shuffle=False, truncate=True, ctx=ctx)
    if too_long := batches.too_long + held_out.too_long:
        warnings.warn(
            f"{too_long:,} of {len(pairs):,} pairs are longer than {settings.max_len} tokens, and "
            "are not trained on. Raise the limit with --max-len or max_len=.",
            stacklevel=2,
        )

    set_seed(settings.seed)
    model = recipes.build_translator(settings, len(src_vocab), len(tgt_vocab), ctx)
    style = TextStyle.learn(translation for _, translation in train_pairs)
    run.track(
        model, {"source": list(src_vocab), "target": list(tgt_vocab), "style": style.to_dict()}
    )
    report(
        f"{batches.num_pairs:,} pairs to train on, {len(valid_pairs):,} held out; "
        f"{len(src_vocab):,} source and {len(tgt_vocab):,} target words"
    )

    def on_epoch(history: History) -> None:
        if history.valid_losses[-1] == min(history.valid_losses):
            run.best = checkpoint.get_weights(model)  # also where nothing is saved
        report(
            f"epoch {history.epochs}/{settings.epochs}, loss {history.losses[-1]:.3f}, "
            f"held-out loss {history.valid_losses[-1]:.3f}, time {history.seconds[-1]:.1f} sec"
        )

    history = fit(
        lambda batch: recipes.training_loss(model, batch, settings),
        lambda: batches,
        recipes.build_updater(settings, model, len(batches)),
        settings.epochs,
        clip=recipes.CLIP,
        max_loss=MAX_TOKEN_LOSS,
        validate=lambda: seq2seq_loss(model, held_out),
        on_epoch=on_epoch,
        run=run if save or out is not None else None,
        seed=settings.seed,
        progress=len(batches) if progress else None,
        plot=plot,
    )
    checkpoint.set_weights(model, run.best)
    return Translator(
        history.losses,
        history,
        model=model,
        src_vocab=src_vocab,
        tgt_vocab=tgt_vocab,
        style=style,
        settings=settings,
        valid_pairs=valid_pairs,
        folder=run.folder,
    )


def _read(
    run: RunFolder, pairs: Sequence[Pair] | None, **where: Any
) -> tuple[Sequence[Pair], dict[str, Any]]:
    """The pairs, and what the run saves to find and to recognise them again."""
    if pairs is None:
        if where["source"] is None and run.saved:
            where = {name: value or run.saved.data.get(name) for name, value in where.items()}
        if where["source"] is None and where["target"] is not None:
            raise InputError("A target file needs a source file beside it.")
        where["source"] = "phrasebook" if where["source"] is None else where["source"]
        pairs = load_pairs(**where)
    elif where["source"] is not None or where["target"] is not None:
        raise InputError("Give a source or pairs, not both.")
    if not all(isinstance(text, str) for text in chain.from_iterable(checked_pairs(pairs))):
        raise InputError("Each pair must be two strings: a sentence and its translation.")
    data = {name: value and str(value) for name, value in where.items()}
    return pairs, data | {"digest": digest(chain.from_iterable(pairs))}


def load_translator(folder: Source, ctx: mx.Context | None = None) -> Translator:
    """The translator of a saved run, with the weights of its best epoch."""
    saved = checkpoint.load_checkpoint(folder, KIND)
    if not saved.history.epochs:
        raise InputError(f"The translator in {folder} has not trained yet. Go on with --resume.")
    with checkpoint.reading(folder):
        settings = TranslatorSettings(**saved.config)
        source, target = (Vocab.from_list(saved.vocabs[side]) for side in ("source", "target"))
        model = recipes.build_translator(settings, len(source), len(target), ctx or try_gpu())
        saved.restore_best(model)
        return Translator(
            saved.history.losses,
            saved.history,
            model=model,
            src_vocab=source,
            tgt_vocab=target,
            style=TextStyle.from_dict(saved.vocabs["style"]),
            settings=settings,
            folder=Path(folder),
        )


def evaluate_translator(
    folder: Source,
    path: Source,
    *,
    target: Source | None = None,
    encoding: str | None = None,
    beam_size: int = 1,
) -> dict[str, Any]:
    """`Translator.evaluate` for a saved run, on the pairs that `load_pairs` finds at `path`."""
    pairs = load_pairs(path, target, encoding=encoding)
    return load_translator(folder).evaluate(pairs, beam_size=beam_size)
