"""Choosing a device. No test here needs a GPU."""

from types import SimpleNamespace

import mxnet as mx
import pytest

import d2lib
from d2lib.runtime.engine import contexts
from d2lib.runtime.loading import cuda

NO_KERNELS = "Check failed: err == cudaSuccess\nErrStr:no kernel image is available for execution"


@pytest.fixture
def card_without_kernels(monkeypatch):
    ones = mx.nd.ones

    def failing(shape, ctx=None, **options):
        if ctx == mx.gpu(0):
            raise mx.MXNetError(NO_KERNELS)
        return ones(shape, ctx, **options)

    monkeypatch.setattr(mx.context, "num_gpus", lambda: 1)
    monkeypatch.setattr(mx.nd, "ones", failing)
    contexts.usable_gpus.cache_clear()
    yield
    contexts.usable_gpus.cache_clear()


def test_such_a_card_is_passed_over_with_one_warning(card_without_kernels):
    with pytest.warns(UserWarning, match="5.0 to 8.9") as caught:
        assert [d2lib.try_gpu(), *d2lib.try_all_gpus()] == [mx.cpu(), mx.cpu()]
    assert len(caught) == 1


@pytest.mark.parametrize(
    "command",
    ["train", "sample r", "evaluate r f", "train-translator", "translate r", "forecast"],
)
def test_a_device_that_is_not_there_is_refused(cli, card_without_kernels, command):
    status, _, errors = cli(*command.split(), "--device", "gpu")
    assert status == 1 and "no GPU that it can use" in errors.splitlines()[-1]
    assert "cpu, gpu" in cli(*command.split(), "--device", "tpu")[2]


def test_asking_for_the_cpu_does_not_touch_the_card(card_without_kernels, recwarn):
    assert contexts.device_context("cpu") == mx.cpu() and not recwarn


def test_gluons_dropout_keeps_off_cudnn():
    operators = SimpleNamespace(Dropout=mx.sym.Dropout)
    cuda.seed_dropout(SimpleNamespace(nd=SimpleNamespace(Dropout=mx.nd.Dropout), sym=operators))
    symbol = mx.gluon.nn.Dropout(0.5).hybrid_forward(operators, mx.sym.var("X"))
    assert symbol.list_attr()["cudnn_off"] == "True"


def test_check_puts_the_inputs_on_the_notebooks_context(ctx):
    def softmax(X):
        assert X.context == ctx == mx.nd.ones(1).context
        weights = (X - X.max(axis=1, keepdims=True)).exp()
        return weights / weights.sum(axis=1, keepdims=True)

    notebook = {"d2l": d2lib, "ctx": ctx, "softmax": softmax}
    assert eval("d2l.check('softmax_rows', softmax)", notebook)
    assert mx.current_context() == mx.cpu(0)
