"""Text classifiers of d2lib's sizes in PyTorch, written the usual way."""

import random
import re

import torch
import workloads
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn

WIDTH, PAD, UNK = 64, 0, 1


class Classifier(nn.Module):
    def __init__(self, kind, vocab_size):
        super().__init__()
        self.kind, self.embedding = kind, nn.Embedding(vocab_size, WIDTH)
        self.dropout, self.dense = nn.Dropout(0.5), nn.Linear(WIDTH, 2)
        if kind != "bag":
            self.bag = nn.Embedding(vocab_size, WIDTH)
        if kind == "lstm":
            self.lstm = nn.LSTM(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        if kind == "transformer":
            self.positions = torch.randn(256, WIDTH)
            self.layer = nn.TransformerEncoderLayer(
                WIDTH, 4, 2 * WIDTH, batch_first=True, norm_first=True
            )

    def forward(self, X):
        H, real = self.embedding(X), X != PAD
        if self.kind == "lstm":
            packed = rnn.pack_padded_sequence(self.dropout(H), real.sum(1), True, False)
            H, _ = rnn.pad_packed_sequence(self.lstm(packed)[0], True)
        if self.kind == "transformer":
            H = self.layer(H + self.positions[: X.shape[1]], src_key_padding_mask=~real)
        if self.kind != "bag":
            H = self.bag(X) + 0.1 * H
        return self.dense(self.dropout((H * real[..., None]).sum(1) / real.sum(1, keepdim=True)))


def _batches(rows):
    """Of like lengths, in a random order."""
    rows = sorted(rows, key=lambda row: len(row[0]))
    for start in random.sample(range(0, len(rows), 32), -(-len(rows) // 32)):
        texts, classes = zip(*rows[start : start + 32])
        yield rnn.pad_sequence(texts, True), torch.tensor(classes)


def training(kind):
    def work(count):
        vocab, rows = {"<pad>": PAD, "<unk>": UNK}, []
        for text, label in workloads.generated_examples(count):
            ids = [vocab.setdefault(word, len(vocab)) for word in re.findall(r"\w+|\S", text)]
            rows.append((torch.tensor(ids), "ab".index(label)))
        model, cut = Classifier(kind, len(vocab)), count // 10
        optimizer = torch.optim.AdamW(model.parameters(), 4e-3)
        for _ in range(2):
            model.train()
            for X, classes in _batches(rows[cut:]):
                X = X.masked_fill((torch.rand(X.shape) < 0.5) & (X != PAD), UNK)
                loss = F.cross_entropy(model(X), classes, label_smoothing=0.1)
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1)
                optimizer.step()
                loss.item()
            model.eval()
            with torch.no_grad():
                sum(F.cross_entropy(model(X), y).item() for X, y in _batches(rows[:cut]))

    return work


if __name__ == "__main__":
    workloads.serve(globals())
