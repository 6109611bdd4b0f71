"""The PyTorch peers of d2lib's Transformers: `nn.Transformer`, written the usual way.

Two pre-norm layers a side,
width 128, feed-forward 256, words seen twice, a tied output layer, length-bucketed batches of 128,
AdamW from 3e-3 down to 0, label smoothing 0.1, greedy decoding. The tokens are d2lib's, so that
only the models and their training differ.
"""

import math
import random
import sys
import time
from pathlib import Path

import torch
import workloads
from torch import Tensor, nn
from workloads import SENTENCE, WORDS, random_ids

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from d2lib.data.pairs.loading import load_pairs
from d2lib.data.tokens.sentences import TextStyle, detokenize, tokenize
from d2lib.data.tokens.vocab import Vocab
from d2lib.metrics.bleu import text_bleu

WIDTH, BATCH_SIZE, MAX_LEN, LR, WARM_UP = 128, 128, 64, 3e-3, 100
PAD, BOS, EOS, UNK = range(4)


class Translator(nn.Module):
    def __init__(self, src_size: int, tgt_size: int, dropout: float) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(src_size, WIDTH), nn.Embedding(tgt_size, WIDTH)
        for embedding in self.source, self.target:
            nn.init.normal_(embedding.weight, std=WIDTH**-0.5)
        angles = torch.arange(MAX_LEN + 1)[:, None] / 10000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
        self.positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.body = nn.Transformer(WIDTH, 4, 2, 2, 256, dropout, batch_first=True, norm_first=True)

    def embed(self, embedding: nn.Embedding, ids: Tensor) -> Tensor:
        return embedding(ids) * math.sqrt(WIDTH) + self.positions[: ids.shape[1]]

    def encode(self, X: Tensor) -> Tensor:
        return self.body.encoder(self.embed(self.source, X), src_key_padding_mask=X == PAD)

    def decode(self, Y: Tensor, memory: Tensor, X: Tensor) -> Tensor:
        causal = nn.Transformer.generate_square_subsequent_mask(Y.shape[1])
        inputs = self.embed(self.target, Y)
        return self.body.decoder(inputs, memory, tgt_mask=causal, memory_key_padding_mask=X == PAD)

    def scores(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.target.weight)


class RecurrentTranslator(nn.Module):
    """d2lib's attention model: LSTMs, additive attention and a tied output layer."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(vocab_size, WIDTH), nn.Embedding(vocab_size, WIDTH)
        self.encoder = nn.LSTM(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTMCell(WIDTH, 2 * WIDTH)
        self.query, self.key = (nn.Linear(2 * WIDTH, WIDTH, False) for _ in range(2))
        self.score, self.combine = nn.Linear(WIDTH, 1, False), nn.Linear(4 * WIDTH, WIDTH)

    @torch.inference_mode()
    def greedy(self, X: Tensor, max_len: int) -> list[list[int]]:
        memory, state = self.encoder(self.source(X))
        state = tuple(part.transpose(0, 1).flatten(1) for part in state)
        keys, Y = self.key(memory), torch.full((len(X), 1), BOS)
        while Y.shape[1] <= max_len and not (Y == EOS).any(dim=1).all():
            h, _ = state = self.decoder(self.target(Y[:, -1]), state)
            scores = self.score(torch.tanh(self.query(h)[:, None] + keys)).squeeze(2)
            context = scores.masked_fill(X == PAD, -math.inf).softmax(1)[:, None] @ memory
            features = torch.tanh(self.combine(torch.cat([h, context[:, 0]], dim=1)))
            logits = nn.functional.linear(features, self.target.weight)
            logits[:, [PAD, BOS, UNK]] = -math.inf
            Y = torch.cat([Y, logits.argmax(dim=1, keepdim=True)], dim=1)
        return Y[:, 1:].tolist()


def padded(rows: list[list[int]]) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [PAD] * (width - len(row)) for row in rows])


def train(model: Translator, rows: list[tuple[list[int], list[int]]], epochs: int) -> None:
    steps = epochs * math.ceil(len(rows) / BATCH_SIZE)
    optimizer = torch.optim.AdamW(model.parameters(), LR, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1) * (1 - step / steps)
    )
    criterion = nn.CrossEntropyLoss(ignore_index=PAD, label_smoothing=0.1)
    for epoch in range(1, epochs + 1):
        random.shuffle(rows)
        rows.sort(key=lambda row: (len(row[1]), len(row[0])))
        batches = [rows[i : i + BATCH_SIZE] for i in range(0, len(rows), BATCH_SIZE)]
        random.shuffle(batches)
        total = 0.0
        for batch in batches:
            X, Y = (padded(list(side)) for side in zip(*batch))
            scores = model.scores(model.decode(Y[:, :-1], model.encode(X), X))
            loss = criterion(scores.flatten(0, 1), Y[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}, smoothed loss {total / len(batches):.3f}", file=sys.stderr)


@torch.inference_mode()
def greedy(
    model: Translator, X: Tensor, max_len: int = MAX_LEN, stops: bool = True
) -> list[list[int]]:
    memory, Y = model.encode(X), torch.full((len(X), 1), BOS)
    while Y.shape[1] <= max_len and not (stops and (Y == EOS).any(dim=1).all()):
        scores = model.scores(model.decode(Y, memory, X)[:, -1])
        scores[:, [PAD, BOS, UNK]] = -math.inf
        Y = torch.cat([Y, scores.argmax(dim=1, keepdim=True)], dim=1)
    return [row[1 : row.index(EOS)] if EOS in row else row[1:] for row in Y.tolist()]


@torch.inference_mode()
def beam_search(model: Translator, X: Tensor, max_len: int, size: int) -> list[list[int]]:
    memory, sources = model.encode(X).repeat_interleave(size, 0), X.repeat_interleave(size, 0)
    Y, first_rows = torch.full((len(sources), 1), BOS), size * torch.arange(len(X))[:, None]
    totals = torch.tensor([0] + [-math.inf] * (size - 1)).repeat(len(X), 1)
    while Y.shape[1] <= max_len and not (ended := Y[:, -1] == EOS).all():
        steps = model.scores(model.decode(Y, memory, sources)[:, -1]).log_softmax(1)
        steps[:, [PAD, BOS, UNK]] = -math.inf
        steps[ended], steps[ended, EOS] = -math.inf, 0
        totals, places = (totals.view(-1, 1) + steps).view(len(X), -1).topk(size)
        rows = (places // steps.shape[1] + first_rows).flatten()
        Y = torch.cat([Y[rows], (places % steps.shape[1]).view(-1, 1)], dim=1)
    return Y[::size, 1:].tolist()


def _sentences(count):
    return torch.tensor(random_ids(count * SENTENCE, WORDS, 4)).view(count, SENTENCE)


def run_epoch():
    model = Translator(WORDS, WORDS, 0.1)
    optimizer, criterion = (
        torch.optim.Adam(model.parameters()),
        nn.CrossEntropyLoss(ignore_index=PAD),
    )

    def work(count):
        for X in _sentences(count).split(32):
            scores = model.scores(model.decode(X[:, :-1], model.encode(X), X))
            loss = criterion(scores.flatten(0, 1), X[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()

    return work


def greedy_decode(batch_size):
    model = Translator(WORDS, WORDS, 0.1).eval()
    return lambda count: [greedy(model, X, 29, False) for X in _sentences(count).split(batch_size)]


def translate(batch_size, beam_size=1, recurrent=False):
    model = (RecurrentTranslator(WORDS) if recurrent else Translator(WORDS, WORDS, 0)).eval()
    vocab = Vocab([f"w{i}" for i in range(WORDS - 4)], 0, True)

    def search(X):
        if beam_size > 1:
            return beam_search(model, X, SENTENCE, beam_size)
        return model.greedy(X, SENTENCE) if recurrent else greedy(model, X, SENTENCE)

    def work(count):
        for rows in _sentences(count).split(batch_size):
            texts = [" ".join(vocab.to_tokens(row)) for row in rows.tolist()]
            X = padded([vocab[tokenize(text)] for text in texts])
            [vocab.to_tokens(ids) for ids in search(X)]

    return work


def good_translator(train_path, test_path):
    return lambda seed: _train_and_score(train_path, test_path, seed)


def _train_and_score(train_path, test_path, seed):
    torch.manual_seed(seed)
    random.seed(seed)
    start = time.perf_counter()
    pairs, test = load_pairs(train_path), load_pairs(test_path)
    sources, targets = ([tokenize(text) for text in side] for side in zip(*pairs))
    src_vocab, tgt_vocab = Vocab(sources, 2, True), Vocab(targets, 2, True)
    rows = [
        (src_vocab[source], [BOS, *tgt_vocab[target], EOS])
        for source, target in zip(sources, targets)
        if max(len(source), len(target) + 2) <= MAX_LEN
    ]
    model = Translator(len(src_vocab), len(tgt_vocab), 0.1)
    train(model, rows, 7)
    seconds = time.perf_counter() - start

    model.eval()
    style, lines = TextStyle.learn(translation for _, translation in pairs), []
    for i in range(0, len(test), BATCH_SIZE):
        X = padded([src_vocab[tokenize(text)[:MAX_LEN]] for text, _ in test[i : i + BATCH_SIZE]])
        lines += [detokenize(tgt_vocab.to_tokens(ids), style) for ids in greedy(model, X)]
    bleu = text_bleu(lines, [reference for _, reference in test])
    return {"bleu": bleu, "seconds": seconds}


if __name__ == "__main__":
    workloads.serve(globals())
