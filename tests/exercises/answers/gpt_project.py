"""Answers to the GPT project's steps, in other styles than the reference's."""

import re
from collections import Counter

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

import d2lib
from d2lib.exercises.projects.gpt.solutions import PIECE, KVCache


def merged(ids, pair, new_id):
    result = []
    for token in ids:
        if result and (result[-1], token) == pair:
            result[-1] = new_id
        else:
            result.append(token)
    return result


def recount_everything(text, num_merges, choose=lambda c: min(c, key=lambda p: (-c[p], p))):
    """gpt_merges: right"""
    words, merges = [list(piece.encode()) for piece in re.findall(PIECE, text)], []
    while len(merges) < num_merges:
        counts = Counter(pair for word in words for pair in zip(word, word[1:]))
        if not counts or counts[best := choose(counts)] == 1:
            break
        words = [merged(word, best, 256 + len(merges)) for word in words]
        merges.append(best)
    return merges


def first_seen_wins(text, num_merges):
    """gpt_merges: most_common"""
    return recount_everything(text, num_merges, lambda counts: counts.most_common(1)[0][0])


def library_merges(text, num_merges):
    """gpt_merges: Write that part yourself"""
    return d2lib.BytePairEncoder.train(text, num_merges).merges


class Replay:
    """gpt_tokenizer: right"""

    def __init__(self, merges):
        self.merges, self.vocab_size = merges, 256 + len(merges)

    def encode(self, text):
        words = [list(piece.encode()) for piece in re.findall(PIECE, text)]
        for k, pair in enumerate(self.merges):
            words = [merged(word, pair, 256 + k) for word in words]
        return sum(words, [])

    def expand(self, ids):
        return sum(([i] if i < 256 else self.expand(self.merges[i - 256]) for i in ids), [])

    def decode(self, ids):
        return bytes(self.expand(ids)).decode("utf-8", "replace")


class StrictDecoder(Replay):
    """gpt_tokenizer: not valid UTF-8"""

    def decode(self, ids):
        return bytes(self.expand(ids)).decode("utf-8")


class Norm(nn.Block):
    """gpt_norm: right"""

    def __init__(self, width):
        super().__init__()
        self.gain = self.params.get("g", shape=width, init=mx.init.One())

    def forward(self, X):
        return self.gain.data() * X / ((X**2).mean(axis=-1, keepdims=True) + 1e-5).sqrt()


class NormByLength(Norm):
    """gpt_norm: the vector's length"""

    def forward(self, X):
        return self.gain.data() * X / ((X**2).sum(axis=-1, keepdims=True) + 1e-5).sqrt()


class NormOverSteps(Norm):
    """gpt_norm: wrong"""

    def forward(self, X):
        return self.gain.data() * X / ((X**2).mean(axis=1, keepdims=True) + 1e-5).sqrt()


class TokenByToken:
    """gpt_cache: right"""

    def __init__(self, capacity):
        self.capacity, self.length, self.keys, self.values = capacity, 0, None, None

    def extend(self, K, V):
        if K.shape[2] > self.capacity - self.length:
            raise ValueError("full")
        if self.keys is None:
            shape = (*K.shape[:2], self.capacity, K.shape[3])
            self.keys, self.values = nd.zeros(shape), nd.zeros(shape)
        for t in range(K.shape[2]):
            self.keys[:, :, self.length], self.values[:, :, self.length] = K[:, :, t], V[:, :, t]
            self.length += 1
        return [A.slice_axis(2, 0, self.length) for A in (self.keys, self.values)]


class Growing(TokenByToken):
    """gpt_cache: First difference: keys and values after call 1"""

    def extend(self, K, V):
        self.keys = nd.concat(self.keys, K, dim=2) if self.length else K
        self.values = nd.concat(self.values, V, dim=2) if self.length else V
        self.length += K.shape[2]
        return self.keys, self.values


def dense(inputs, outputs):
    return nn.Dense(outputs, in_units=inputs, use_bias=False, flatten=False)


class HeadByHead(nn.Block):
    """gpt_attention: right"""

    def __init__(self, width, num_heads):
        super().__init__()
        self.out, self.qkv, self.h = dense(width, width), dense(width, 3 * width), num_heads

    def allowed(self, new, total):
        return np.tri(new, total, total - new)

    def forward(self, X, cache=None):
        Q, K, V = (A.reshape(0, 0, self.h, -1).swapaxes(1, 2) for A in self.qkv(X).split(3, axis=2))
        if cache:
            K, V = cache.extend(K, V)
        mask, heads = nd.array(np.where(self.allowed(Q.shape[2], K.shape[2]), 0, -np.inf)), []
        for h in range(self.h):
            scores = nd.batch_dot(Q[:, h], K[:, h].swapaxes(1, 2)) * Q.shape[3] ** -0.5
            heads.append(nd.batch_dot((scores + mask).softmax(), V[:, h]))
        return self.out(nd.concat(*heads, dim=2))


class MaskFromTheCorner(HeadByHead):
    """gpt_attention: takes the queries for the first tokens"""

    def allowed(self, new, total):
        return np.tri(new, total)


class OneStepAhead(HeadByHead):
    """gpt_attention: wrong"""

    def allowed(self, new, total):
        return np.tri(new, total, total - new + 1)


class Layer(nn.Block):
    """gpt_block: right"""

    def __init__(self, width, num_heads):
        super().__init__()
        hidden = int(width * 8 / 3)
        self.norm1, self.norm2, self.silu = Norm(width), Norm(width), nn.Swish()
        self.gate, self.expand = dense(width, hidden), dense(width, hidden)
        self.contract, self.attention = dense(hidden, width), HeadByHead(width, num_heads)

    def ffn(self, H):
        return self.contract(self.expand(H) * self.silu(self.gate(H)))

    def forward(self, X, cache=None):
        X = self.attention(self.norm1(X), cache) + X
        return self.ffn(self.norm2(X)) + X


class PostNorm(Layer):
    """gpt_block: wrong"""

    def forward(self, X, cache=None):
        X = self.norm1(X + self.attention(X, cache))
        return self.norm2(X + self.ffn(X))


class Model(nn.Block):
    """gpt_model: right"""

    def __init__(self, vocab_size, context, width, num_heads, num_layers):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab_size, width), nn.Embedding(context, width)
        self.context, self.norm, self.blocks = context, Norm(width), nn.Sequential()
        self.blocks.add(*[Layer(width, num_heads) for _ in range(num_layers)])

    def new_caches(self):
        return [TokenByToken(self.context) for _ in range(len(self.blocks))]

    def forward(self, ids, caches=None):
        seen = 0 if caches is None else caches[-1].length
        if seen + ids.shape[1] > self.context:
            raise ValueError("too long")
        X = self.tokens(ids) + self.positions.weight.data()[seen : seen + ids.shape[1]]
        for block, cache in zip(self.blocks, caches or [None] * len(self.blocks)):
            X = block(X, cache)
        return nd.dot(self.norm(X), self.tokens.weight.data().T)


class OneCacheForAll(Model):
    """gpt_model: a new cache for each block"""

    def new_caches(self):
        return [KVCache(self.context)] * len(self.blocks)


def row_by_row(ids, batch_size, steps, rng):
    """gpt_windows: right"""
    while True:
        starts = [int(rng.random() * (len(ids) - steps)) for _ in range(batch_size)]
        rows = nd.array([ids[start : start + steps + 1] for start in starts], dtype="int32")
        yield rows[:, :-1], rows[:, 1:]


def one_batch(ids, batch_size, steps, rng):
    """gpt_windows: Write a generator"""
    return next(row_by_row(ids, batch_size, steps, rng))


def drawn_once(ids, batch_size, steps, rng):
    """gpt_windows: First difference: whether the batches differ"""
    batch = one_batch(ids, batch_size, steps, rng)
    while True:
        yield batch


def gluon_loss(model, batches, num_updates, lr, warmup, max_norm, divisor=1):
    """gpt_train: right"""
    params, losses = model.collect_params(), []
    trainer = gluon.Trainer(params, mx.optimizer.Adam(learning_rate=lr, beta2=0.99))
    for i, (X, Y) in zip(range(num_updates), batches):
        cosine = np.cos(np.pi * max(i + 1 - warmup, 0) / (num_updates - warmup))
        trainer.set_learning_rate(float(lr * min((i + 1) / warmup, 0.55 + 0.45 * cosine)))
        with autograd.record():
            losses.append(gluon.loss.SoftmaxCrossEntropyLoss()(model(X), Y).mean())
        losses[-1].backward()
        norm = sum((p.grad().asnumpy().astype(float) ** 2).sum() for p in params.values()) ** 0.5
        for p in params.values():
            p.grad()[:] = p.grad() * min(1, max_norm / (norm + 1e-6))
        trainer.step(divisor)
    return losses


def divided_twice(*arguments):
    """gpt_train: divided by the batch size"""
    return gluon_loss(*arguments, divisor=2)


def reads_ahead(model, prompt, num_tokens, temperature, rng):
    """gpt_generate: right"""
    text, caches = prompt[:], model.new_caches()
    logits = model(nd.array(text[-model.context :]).reshape(1, -1), caches)
    for _ in range(num_tokens):
        last = logits[0][-1].asnumpy().astype(float)
        if temperature:
            weights = np.exp((last - last.max()) / temperature)
            text.append(rng.choice(len(last), p=weights / weights.sum()))
        else:
            text.append(last.argmax())
        count = 1
        if caches[-1].length >= caches[-1].capacity:
            caches, count = model.new_caches(), model.context // 2
        logits = model(nd.array([text[-count:]]), caches)
    return text[len(prompt) :]


def always_greedy(model, prompt, num_tokens, temperature, rng):
    """gpt_generate: wrong"""
    return reads_ahead(model, prompt, num_tokens, 0, rng)
