"""The same work in PyTorch, written the usual way. `run.py` starts this with PyTorch's Python."""

import math
import time

import torch
import workloads
from torch import nn
from torch.nn import functional as F
from workloads import BATCH_SIZE, NUM_STEPS, RECIPE, TOKENS, VOCAB


def recurrent(kind: str, num_hiddens: int) -> float:
    layer = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[kind](VOCAB, num_hiddens)
    dense = nn.Linear(num_hiddens, VOCAB)
    params = [*layer.parameters(), *dense.parameters()]
    optimizer = torch.optim.SGD(params, lr=1)
    rows = torch.tensor(workloads.random_ids(TOKENS + BATCH_SIZE)).view(BATCH_SIZE, -1).T

    def epoch() -> None:
        state = None
        for start in range(0, len(rows) - 1, NUM_STEPS):
            X, Y = rows[start : start + NUM_STEPS], rows[start + 1 : start + NUM_STEPS + 1]
            hiddens, state = layer(F.one_hot(X, VOCAB).float(), state)
            loss = F.cross_entropy(dense(hiddens).flatten(0, 1), Y.flatten())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(params, 1)
            optimizer.step()
            state = tuple(s.detach() for s in state) if kind == "lstm" else state.detach()
            loss.item()

    return TOKENS / workloads.seconds(epoch)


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


def gpt_step() -> float:
    model, ids = GPT(), torch.tensor(workloads.random_ids(10_000, RECIPE.vocab))
    return RECIPE.tokens / workloads.seconds(lambda: train_gpt(model, ids, RECIPE.updates))


@torch.inference_mode()
def gpt_sampling() -> float:
    model = GPT().eval()

    def write() -> None:
        ids = torch.ones(1, 1, dtype=torch.long)
        for _ in range(RECIPE.sample_length):
            probs = F.softmax(model(ids[:, -RECIPE.context :])[:, -1] / 0.8, dim=1)
            ids = torch.cat([ids, torch.multinomial(probs, 1)], dim=1)

    return RECIPE.sample_length / workloads.seconds(write)


def gpt_quality(path: str, seed: int) -> dict[str, float]:
    """nanoGPT's CPU recipe, scored on the whole last tenth in windows of its context."""
    torch.manual_seed(seed)
    with open(path, encoding="utf-8") as file:
        text = file.read()
    start = time.perf_counter()
    table = {char: i for i, char in enumerate(sorted(set(text)))}
    ids, cut = torch.tensor([table[char] for char in text]), int(0.9 * len(text))
    model = GPT(len(table))
    train_gpt(model, ids[:cut], 2000)
    windows = ids[cut:].unfold(0, RECIPE.context + 1, RECIPE.context)
    with torch.inference_mode():
        logits = torch.cat([model(rows[:, :-1]) for rows in windows.split(64)])
        loss = F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).item()
    return {"seconds": time.perf_counter() - start, "loss": loss}


if __name__ == "__main__":
    workloads.serve(globals())
