import numpy as np
from mxnet import autograd, nd


def subtracts_the_mean(logits):
    """softmax_rows: each row's mean"""
    e = nd.exp(logits - logits.mean(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def subtracts_the_overall_maximum(logits):
    """softmax_rows: of the whole array"""
    e = nd.exp(logits - logits.max())
    return e / e.sum(axis=1, keepdims=True)


def clips_the_logits(logits):
    """softmax_rows: wrong"""
    e = nd.exp(logits.clip(-80, 80))
    return e / e.sum(axis=1, keepdims=True)


def calls_softmax(logits):
    """softmax_rows: Write that part yourself"""
    return nd.softmax(logits)


def calls_the_method(logits):
    """softmax_rows: Write that part yourself"""
    return logits.log_softmax().exp()


def log_sum_exp_in_numpy(logits):
    """softmax_rows: right"""
    rows = logits.asnumpy().astype(float)
    return [np.exp(row - np.logaddexp.reduce(row)) for row in rows]


def rebinds_x(f, x, lr, num_steps):
    """descend_with_autograd: so the second step failed"""
    x.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            y = f(x)
        y.backward()
        x = x - lr * x.grad
    return x


def never_attaches(f, x, lr, num_steps):
    """descend_with_autograd: x had no gradient attached when"""
    for _ in range(num_steps):
        with autograd.record():
            y = f(x)
        y.backward()
        x -= lr * x.grad
    return x


def updates_while_recording(f, x, lr, num_steps):
    """descend_with_autograd: You updated x inside"""
    x.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            f(x).backward()
            x -= lr * x.grad
    return x


def assigns_while_recording(f, x, lr, num_steps):
    """descend_with_autograd: You updated x inside"""
    x.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            f(x).backward()
            x[:] = x - lr * x.grad
    return x


def rebinds_while_recording(f, x, lr, num_steps):
    """descend_with_autograd: whose .grad is None"""
    x.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            f(x).backward()
            x = x - lr * x.grad
    return x


def never_records(f, x, lr, num_steps):
    """descend_with_autograd: was not recorded"""
    x.attach_grad()
    for _ in range(num_steps):
        f(x).backward()
        x -= lr * x.grad
    return x


def attaches_at_every_step(f, x, lr, num_steps):
    """descend_with_autograd: right"""
    if num_steps == 0:
        return x
    x = x.copy()
    x.attach_grad()
    with autograd.record():
        f(x).backward()
    return attaches_at_every_step(f, x - lr * x.grad, lr, num_steps - 1)


def rebinds_x_and_starts_from_a_copy(f, x, lr, num_steps):
    """descend_with_autograd: so the second step failed"""
    point = x.copy()
    point.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            f(point).backward()
        point = point - point.grad * lr
    return point


def neither_attaches_nor_updates_in_place(f, x, lr, num_steps):
    """descend_with_autograd: x had no gradient attached when"""
    for _ in range(num_steps):
        with autograd.record():
            y = f(x)
        y.backward()
        x = x - lr * x.grad
    return x


def sums_after_the_recording(f, x, lr, num_steps):
    """descend_with_autograd: Move the last step"""
    x.attach_grad()
    for _ in range(num_steps):
        with autograd.record():
            y = f(x)
        y.sum().backward()
        x -= lr * x.grad
    return x


def trains_by_hand(ids, vocab_size, lr, batch_size):
    """train_two_tables: right"""
    ids, tables = ids.asnumpy().astype(int), np.zeros((2, vocab_size, vocab_size))
    triples = list(zip(ids, ids[1:], ids[2:]))
    while triples:
        batch, triples, old = triples[:batch_size], triples[batch_size:], tables.copy()
        for a, b, c in batch:
            weights = np.exp(old[0, b] + old[1, a])
            step = lr * (weights / weights.sum() - np.eye(vocab_size)[c]) / len(batch)
            tables[0, b] -= step
            tables[1, a] -= step
    return tables
