"""Answers in the habits of a PyTorch user: the report names the cause, and names it first."""

import inspect

import pytest

import d2lib
from d2lib.exercises import checking
from d2lib.exercises.finding import find_exercise
from d2lib.exercises.projects.gpt import solutions


@pytest.fixture(autouse=True)
def fresh_kernel(monkeypatch):
    for name, empty in ("_checked", []), ("_failing", {}), ("_borrowed", set()):
        monkeypatch.setattr(checking, name, empty)


def learners_notebook(tmp_path, old="", new=""):
    """The names of a notebook that has the GPT project's solutions, with one edit."""
    source, path = inspect.getsource(solutions), tmp_path / "mine.py"
    assert old in source
    path.write_text(source.replace(old, new, 1), "utf-8")
    names = {"__name__": "mine"}
    exec(compile(path.read_text("utf-8"), path, "exec"), names)
    return names


def check(step, names):
    return d2lib.check(step, names[find_exercise(step).solution.__name__])


ROWS = "X.reshape(-1, width)"
QKV = "nn.Dense(3 * width, use_bias=False, flatten=False)"
ZEROS = "nd.zeros((batch, heads, self.capacity, depth))"
HEADS = "parts.swapaxes(1, 2)"
STREAM = "X = X + self.attention(self.norm1(X), cache)"
SLIPS = [
    ("gpt_norm", "super().__init__()", "pass", "must start with super().__init__()"),
    ("gpt_norm", "self.gain.data()", "self.gain", "param.data()"),
    ("gpt_norm", "self.gain.data()", "nd.relu(self.gain)", "param.data()"),
    ("gpt_norm", "self.gain.data()", "self.gain.T", "param.data()"),
    ("gpt_norm", "self.gain.data()", "self.gain.data", "are methods"),
    ("gpt_norm", ROWS, "X.mean(dim=-1)", "Write axis=."),
    ("gpt_norm", ROWS, "nd.array([[1]], device='cpu')", "Write ctx=."),
    ("gpt_norm", ROWS, "X.view(-1, width)", "Use .reshape"),
    ("gpt_norm", ROWS, "X.mul_(1)", "end in _"),
    ("gpt_norm", ROWS, "X.erf()", "nd.erf(array"),
    ("gpt_norm", ROWS, "X.size(-1)", "read .shape"),
    ("gpt_norm", ROWS, "[row for row in X]", "list of arrays"),
    ("gpt_norm", ROWS, "[row for row in X].reshape(-1)", "list of arrays"),
    ("gpt_norm", ROWS, "nd.stack([row for row in X])", "one by one"),
    ("gpt_norm", ROWS, "nd.concat(X, X, axis=0)", "dim="),
    ("gpt_norm", ROWS, "nd.softmax(X, -1)", "by name"),
    ("gpt_norm", ROWS, "torch.sqrt(X)", "not PyTorch"),
    ("gpt_norm", ROWS, "X.repeat(1, 1, 1)", ".tile("),
    ("gpt_norm", ROWS, "X + nd.random.normal(2, width)", "shape=(a, b)"),
    ("gpt_norm", "math.sqrt(width)", "nd.sqrt(width)", "math module"),
    ("gpt_cache", ZEROS, ZEROS.replace("((", "(").replace("))", ")"), "one tuple"),
    ("gpt_cache", ZEROS, "nd.zeros(batch, heads)", "one tuple"),
    ("gpt_cache", "if start == 0:", "if not K:", "`is None`"),
    ("gpt_attention", QKV, "nn.Dense(width, 3 * width)", "only the number of outputs"),
    ("gpt_attention", QKV, "nn.Dense(3 * width, use_bias=False)", "flatten=False"),
    ("gpt_attention", QKV, "nn.Dense(3 * width, flatten=False)", "use_bias=False"),
    ("gpt_attention", QKV, "nn.Dense(3 * width, bias=False)", "use_bias="),
    ("gpt_attention", HEADS, "parts.transpose(1, 2)", ".swapaxes(1, 2)"),
    ("gpt_attention", HEADS, "parts.T", "reverses all"),
    ("gpt_attention", "nd.batch_dot(Q", "nd.dot(Q", "nd.batch_dot"),
    ("gpt_attention", "1e9 * future", "1e9 * ~future", "1 - mask"),
    ("gpt_block", STREAM, STREAM.replace("= X +", "+="), "X = X + Y"),
    ("gpt_block", "(X), cache)", "(X), cache=cache)", "by position"),
    ("gpt_model", "nn.Sequential()", "nn.Sequential(RMSNorm(width))", ".add(*layers)"),
    ("gpt_model", "nn.Sequential()", "nn.Sequential(*[RMSNorm(2)] * 3)", ".add(*layers)"),
    ("gpt_model", "add(Block(width, num_heads))", "add([RMSNorm(2)])", "not as a list"),
    ("gpt_model", "self.blocks = ", "self.tokens.weight = self.positions.weight #", "not tie"),
    ("gpt_norm", ROWS, "nd.where(X[0], X.expand_dims(0), X)", "does not broadcast"),
    ("gpt_train", "param.grad() for", "param.grad for", "are methods"),
    ("gpt_train", "with autograd.record():", "if True:", "records nothing"),
    ("gpt_train", "params.values()", "params", ".values()"),
    ("gpt_train", "loss.asscalar()", "float(loss)", ".asscalar()"),
    ("gpt_generate", "int(logits.asnumpy().argmax())", "logits.argmax(0).asscalar()", "int(x"),
]


@pytest.mark.parametrize(("step", "old", "new", "words"), SLIPS, ids=[s[2] for s in SLIPS])
def test_a_habit_is_named(step, old, new, words, tmp_path):
    verdict = check(step, learners_notebook(tmp_path, old, new))
    assert words in (verdict.mistake or ""), verdict.report


def test_the_error_and_the_line_come_first_with_mxnets_real_reason(tmp_path):
    names = learners_notebook(tmp_path, ROWS, "X.mean(dim=-1)")
    _, error, line, cause, *_ = check("gpt_norm", names).report.splitlines()
    assert error == "Your answer raised MXNetError: Cannot find argument 'dim'"
    assert "X.mean(dim=-1)" in line and cause.endswith("MXNet's. Write axis=.")


@pytest.mark.parametrize("new", ["{}.view()", "width.item()", "'a b c'.split(' ', dim=1)"])
def test_an_error_outside_mxnet_is_no_habit(new, tmp_path):
    assert check("gpt_norm", learners_notebook(tmp_path, ROWS, new)).mistake is None


def test_a_right_step_that_fails_through_an_earlier_one_says_so(tmp_path):
    names = learners_notebook(tmp_path, "math.sqrt(depth)", "depth")
    before = dict(names)
    for step in "gpt_block", "gpt_model":
        verdict = check(step, names)
        assert "is right, and fails only through your answer to gpt_attention." in verdict.mistake
    assert names == before and not verdict


def test_borrow_takes_the_stubs_name_or_the_stub(tmp_path):
    names = learners_notebook(tmp_path)
    assert d2lib.borrow("RMSNorm") is d2lib.borrow(names["RMSNorm"]) is solutions.RMSNorm
    assert d2lib.check("gpt_norm", solutions.RMSNorm).status == "borrowed"
    assert d2lib.borrow("train") is solutions.train  # other projects have one too
    checking._checked.clear()  # noqa: SLF001
    with pytest.raises(d2lib.InputError, match=r"Several projects.*gpt_train"):
        d2lib.borrow("train")
