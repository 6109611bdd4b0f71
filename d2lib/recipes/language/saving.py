"""Opening a saved language model, and saving one that was trained by other code."""

from functools import partial
from pathlib import Path
from typing import Any

import mxnet as mx
from mxnet import gluon

from d2lib.data.files import Source
from d2lib.data.tokens.bpe import BytePairEncoder
from d2lib.data.tokens.tokenizers import CharacterTokenizer, WordTokenizer, tokenizer_for
from d2lib.data.tokens.vocab import Vocab
from d2lib.models.attention import MultiHeadAttention
from d2lib.models.gpt import GPT
from d2lib.models.lora import with_lora_merged
from d2lib.models.mingru import MinGRUModel
from d2lib.models.rnn_gluon import RNNModel
from d2lib.pretrained.files import is_pretrained, no_model
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.language.data import describe_vocab
from d2lib.recipes.language.fine_tuning import load_fine_tuned
from d2lib.recipes.language.model import LanguageModel, build_language_model
from d2lib.recipes.language.own_models import ModelChoice, OwnModel, own_model, require_savable
from d2lib.recipes.language.pretrained import PretrainedLanguageModel, open_language_model
from d2lib.recipes.language.settings import OWN, Settings
from d2lib.recipes.run import load_run
from d2lib.runtime.engine.contexts import try_gpu
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError, refuse_unused
from d2lib.training.checkpoint import load_checkpoint, run_kind
from d2lib.training.history import History, TrainResult

FUSED = {"rnn_tanh": "rnn", "gru": "gru", "lstm": "lstm"}


def load_language_model(
    folder: Source, ctx: mx.Context | None = None, *, model: ModelChoice | OwnModel | None = None
) -> LanguageModel:
    """The model of a saved run, with the weights of its best epoch; or a pretrained model.

    A run holds no code. For one of your own model, pass the function that builds it as `model`.
    """
    ctx, kind = ctx or try_gpu(), run_kind(folder)
    if kind is None and not is_pretrained(folder):
        raise no_model(folder, or_run=True)
    if kind in (None, PretrainedLanguageModel.kind):
        refuse_unused("on a pretrained model", model=model)
        if kind is None:
            return open_language_model(Pretrained(folder), ctx)
        return load_fine_tuned(folder, load_checkpoint(folder), ctx)
    saved, own = load_checkpoint(folder, LanguageModel.kind), own_model(model)
    return load_run(folder, saved, partial(build_language_model, own=own, ctx=ctx), ctx)


def save_language_model(folder: Source, model: gluon.Block | TrainResult, vocab: Vocab) -> Path:
    """Save a block with `RNNModel`'s interface as a run, for `sample`, `evaluate` and `--init`.

    `model` may also be the result of `train_and_predict_rnn_gluon`, whose curves are then kept. An
    `RNNModel`, a `GPT` or a `MinGRUModel` opens as it is, and any other with `--model`.
    """
    history, block = (
        (model.history, model.model) if isinstance(model, TrainResult) else (History(), model)
    )
    if not isinstance(block, gluon.Block) or not hasattr(block, "begin_state"):
        raise InputError(
            "model must be a Gluon block with begin_state. For a from-scratch network, pass "
            "ScratchBlock(rnn, lambda: result.params, init_rnn_state, num_hiddens, len(vocab))."
        )
    if getattr(block, "vocab_size", len(vocab)) != len(vocab):
        raise InputError(f"vocab has {len(vocab)} tokens, but the model has {block.vocab_size}.")
    require_savable(block)
    block = with_lora_merged(block)
    tokenizer = vocab.tokenizer or tokenizer_for(vocab)
    if type(tokenizer) not in (CharacterTokenizer, WordTokenizer, BytePairEncoder):
        raise InputError(f"A run holds no code, so it cannot hold a {type(tokenizer).__name__}.")
    vocabs = describe_vocab(Vocab.from_list(list(vocab), tokenizer))
    vocabs["as_written"] = False
    tokens: dict[str, Any] = {"words": "words" in vocabs, "merges": len(vocabs["merges"])}
    settings = Settings(epochs=history.epochs or 1, **_architecture(block) | tokens)
    return LanguageModel(
        history.losses, history, model=block, vocab=vocab, vocabs=vocabs, settings=settings
    ).save(folder)


def _architecture(model: Any) -> dict[str, Any]:
    """The settings from which `make_network` builds this very network, if there are any."""
    own = {"model": OWN + "FUNCTION"}
    if type(model) not in (RNNModel, GPT, MinGRUModel):
        return own | {"num_hiddens": getattr(model, "num_hiddens", Settings.num_hiddens)}
    width = model.dense.weight.shape[1]
    found = {
        "num_hiddens": width,
        "tie": model.dense.weight is getattr(model.embedding, "weight", 0),
    }
    if type(model) is MinGRUModel:
        return found | {"model": "mingru", "num_layers": len(model.recurrences)}
    if type(model) is GPT:
        found |= {"num_layers": len(model.blocks), "num_heads": model.num_heads}
        is_usual = all(type(block.self_attention) is MultiHeadAttention for block in model.blocks)
        return found | {"num_steps": model.context} | ({"model": "gpt"} if is_usual else own)
    kind = FUSED.get(option(model.rnn, "mode")) if option(model.rnn, "dir") == 1 else None
    found["embed_size"] = 0 if model.embedding is None else model.embedding.weight.shape[1]
    return (
        found | {"num_layers": option(model.rnn, "num_layers")} | ({"model": kind} if kind else own)
    )
