"""The same work in PyTorch, written the usual way. `run.py` starts this with PyTorch's Python."""

import math
import sys

import torch
import workloads
from torch import nn
from torch.nn import functional as F
from workloads import BATCH_SIZE, NUM_STEPS, RECIPE, VOCAB, generated_text, random_ids


def _epoch(model, params, optimizer, ids, num_steps=NUM_STEPS):
    """`model(X, state)` takes ids (steps, batch). Without an optimizer, it is only scored."""
    rows, state = ids[: len(ids) // BATCH_SIZE * BATCH_SIZE].view(BATCH_SIZE, -1).T, None
    for start in range(0, len(rows) - 1, num_steps):
        window = rows[start : start + num_steps + 1]
        logits, state = model(window[:-1], state)
        loss = F.cross_entropy(logits.flatten(0, 1), window[1:].flatten())
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(params, 1)
            optimizer.step()
        state = tuple(s.detach() for s in state) if isinstance(state, tuple) else state.detach()
        loss.item()


class Recurrent(nn.Module):
    def __init__(self, kind, num_hiddens, embed_size=0, vocab_size=VOCAB):
        super().__init__()
        layer = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[kind]
        self.embedding = nn.Embedding(vocab_size, embed_size) if embed_size else None
        self.rnn = layer(embed_size or vocab_size, num_hiddens)
        self.dense = nn.Linear(num_hiddens, vocab_size)

    def forward(self, X, state):
        X = self.embedding(X) if self.embedding else F.one_hot(X, VOCAB).float()
        hiddens, state = self.rnn(X, state)
        return self.dense(hiddens), state


class MinGRU(nn.Module):
    """d2lib's model: two blocks of width 128. The recurrence is a loop over the steps."""

    def __init__(self, width=128):
        super().__init__()
        self.embedding, self.norm = (
            nn.Embedding(RECIPE.vocab, width),
            nn.RMSNorm(width, 1e-6, False),
        )
        self.gates = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(2))
        self.ffns = nn.ModuleList(
            nn.Sequential(
                nn.Linear(width, 4 * width, False), nn.ReLU(), nn.Linear(4 * width, width, False)
            )
            for _ in range(2)
        )
        self.dense = nn.Linear(width, RECIPE.vocab)

    def forward(self, X, state):
        Y, final = self.embedding(X), []
        for gates, ffn, h in zip(self.gates, self.ffns, state or [torch.zeros_like(Y[0])] * 2):
            gate, candidates = gates(self.norm(Y)).chunk(2, dim=2)
            Y = Y + torch.stack([h := h.lerp(c, z) for c, z in zip(candidates, gate.sigmoid())])
            Y = Y + ffn(self.norm(Y))
            final.append(h)
        return self.dense(self.norm(Y)), tuple(final)


def _train_by_sgd(model, params):
    optimizer = torch.optim.SGD(params, lr=1)
    return lambda tokens: _epoch(
        model, params, optimizer, torch.tensor(random_ids(tokens + BATCH_SIZE))
    )


def fused(kind, num_hiddens):
    model = Recurrent(kind, num_hiddens)
    return _train_by_sgd(model, list(model.parameters()))


def scratch(kind, num_hiddens):
    """A Python loop over PyTorch's cell, which is what from scratch means there."""
    cell = {"rnn": nn.RNNCell, "gru": nn.GRUCell, "lstm": nn.LSTMCell}[kind](VOCAB, num_hiddens)
    dense = nn.Linear(num_hiddens, VOCAB)

    def model(ids, state):
        hiddens = []
        for X in F.one_hot(ids, VOCAB).float():
            state = cell(X, state)
            hiddens.append(state[0] if kind == "lstm" else state)
        return dense(torch.stack(hiddens)), state

    return _train_by_sgd(model, [*cell.parameters(), *dense.parameters()])


def own_cell(num_hiddens, traced):
    shapes = (VOCAB, num_hiddens), (num_hiddens, num_hiddens), (num_hiddens, VOCAB)
    params = [0.01 * torch.randn(shape) for shape in shapes]
    params += [torch.zeros(num_hiddens), torch.zeros(VOCAB)]
    W_xh, W_hh, W_hq, b_h, b_q = (param.requires_grad_() for param in params)

    def model(ids, H):
        H, outputs = torch.zeros(BATCH_SIZE, num_hiddens) if H is None else H, []
        for X in F.one_hot(ids, VOCAB).float():
            H = torch.tanh(X @ W_xh + H @ W_hh + b_h)
            outputs.append(H @ W_hq + b_q)
        return torch.stack(outputs), H

    return _train_by_sgd(model, params)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width, bias=False) for _ in range(2))
        self.qkv, self.mix = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 4 * width, False), nn.Linear(4 * width, width, False)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norms[0](X)).unflatten(2, (3, RECIPE.heads, -1)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(*qkv.unbind(), is_causal=True)
        X = X + self.mix(heads.transpose(1, 2).flatten(2))
        return X + self.down(F.gelu(self.up(self.norms[1](X))))


class GPT(nn.Module):
    """GPT-2's design at the recipe's shape: learned positions, and a tied output layer."""

    def __init__(self, vocab_size: int = RECIPE.vocab) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, RECIPE.width)
        self.positions = nn.Embedding(RECIPE.context, RECIPE.width)
        blocks = (Block(RECIPE.width) for _ in range(RECIPE.layers))
        self.body = nn.Sequential(*blocks, nn.LayerNorm(RECIPE.width, bias=False))
        for name, param in self.named_parameters():
            if param.ndim == 2:
                ends_branch = name.endswith(("mix.weight", "down.weight"))
                nn.init.normal_(
                    param, std=0.02 / (math.sqrt(2 * RECIPE.layers) if ends_branch else 1)
                )

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        H = self.body(self.tokens(X) + self.positions.weight[: X.shape[1]])
        return F.linear(H, self.tokens.weight)


def train_gpt(model: GPT, ids: torch.Tensor, num_updates: int) -> None:
    params = list(model.parameters())
    groups = [
        {"params": [p for p in params if p.ndim == 2], "weight_decay": 0.1},
        {"params": [p for p in params if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for step in range(num_updates):
        cosine = (1 + math.cos(math.pi * (step - 100) / 1900)) / 2
        for group in optimizer.param_groups:
            group["lr"] = 1e-3 * (step + 1) / 101 if step < 100 else 1e-4 + 9e-4 * cosine
        starts = torch.randint(len(ids) - RECIPE.context, (RECIPE.batch_size, 1))
        rows = ids[starts + torch.arange(RECIPE.context + 1)]
        loss = F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(params, 1)
        optimizer.step()


def _encode(text):
    table = {char: i for i, char in enumerate(sorted(set(text)))}
    return torch.tensor([table[char] for char in text])


def _network(kind):
    if kind in workloads.RECURRENT:
        return Recurrent(kind, 256, 64, RECIPE.vocab)
    return GPT() if kind == "gpt" else MinGRU()


@torch.inference_mode()
def _score(model, ids):
    """A GPT in separate windows of its context."""
    if not isinstance(model, GPT):
        return _epoch(model, None, None, ids, 64)
    windows = ids.unfold(0, RECIPE.context + 1, RECIPE.context)
    logits = torch.cat([model(rows[:, :-1]) for rows in windows.split(64)])
    return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).item()


def _train(kind, text):
    model, ids, cut = _network(kind), _encode(text), int(0.9 * len(text))
    if kind == "gpt":
        train_gpt(model, ids[:cut], cut // (RECIPE.batch_size * RECIPE.context))
    else:
        params = list(model.parameters())
        _epoch(model, params, torch.optim.AdamW(params, 8e-3), ids[:cut], 32)
    _score(model, ids[cut:])
    return model


def training(kind):
    return lambda size: _train(kind, generated_text(size))


def _draw(logits, top_p):
    probs = F.softmax(logits / 0.8, dim=1)
    if top_p is None:
        return torch.multinomial(probs, 1)
    ranked, order = probs.sort(descending=True)
    ranked[ranked.cumsum(1) - ranked >= top_p] = 0
    return order.gather(1, torch.multinomial(ranked, 1))


@torch.inference_mode()
def _write(model, length, top_p=None):
    """The GPT has no KV cache, like nanoGPT."""
    ids, state, written = torch.ones(1, 1, dtype=torch.long), None, []
    for _ in range(length):
        if isinstance(model, GPT):
            ids = torch.cat([ids, _draw(model(ids[:, -RECIPE.context :])[:, -1], top_p)], dim=1)
        else:
            logits, state = model(ids, state)
            ids = _draw(logits[-1], top_p)
        written.append(ids[0, -1].item())
    return written


def sampling(kind, top_p):
    model = _network(kind).eval()
    return lambda length: _write(model, length, top_p)


def predicting(kind):
    model = Recurrent(kind, 256).eval()
    return lambda length: _write(model, length)


def scoring(kind):
    model = _network(kind).eval()
    return lambda size: _score(model, _encode(generated_text(size)))


def byte_pairs(spaced):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    def work(size):
        text, tokenizer = generated_text(size, spaced), Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = trainers.BpeTrainer(vocab_size=len(set(text)) + 2000, show_progress=False)
        pieces = [text[start : start + 1000] for start in range(0, size, 1000)]
        tokenizer.train_from_iterator(pieces, trainer)

    return work


def good_model(path):
    """nanoGPT's CPU recipe, scored on the whole last tenth in windows of its context."""

    def work(seed):
        torch.manual_seed(seed)
        with open(path, encoding="utf-8") as file:
            ids = _encode(file.read())
        model, cut = GPT(), int(0.9 * len(ids))
        train_gpt(model, ids[:cut], 2000)
        return {"loss": _score(model, ids[cut:])}

    return work


if __name__ == "__main__":
    match sys.argv[1:]:  # as a script of its own, beside d2lib's commands
        case ["train", source, out]:
            with open(source, encoding="utf-8") as file:
                torch.save(_train("gru", file.read()).state_dict(), out)
        case ["sample", weights, length]:
            trained = _network("gru")
            trained.load_state_dict(torch.load(weights))
            print(_write(trained.eval(), int(length)))
        case _:
            workloads.serve(globals())
