import numpy as np
import psutil
import pytest
from mxnet import nd

import d2lib
from d2lib import InputError
from d2lib.runtime import limits


def empty(*shape):
    return nd.array(np.zeros(shape))


@pytest.mark.parametrize(
    "call",
    [
        lambda: d2lib.GPT(5, 10**6),
        lambda: d2lib.GPT(5, context=10**9),
        lambda: d2lib.MinGRUModel(5, 8, 10**6),
        lambda: d2lib.rnn_layer("gru", 10**6),
        lambda: d2lib.scratch_model("gru", 10**9, 30_000),
        lambda: d2lib.Seq2SeqEncoder(5, 4, 4, 10**6),
        lambda: d2lib.make_model(5, 5, N=10**6),
        lambda: d2lib.make_model(5, 5, N=100, d_model=32_768),
        lambda: d2lib.train_translator(num_hiddens=10**6),
        lambda: d2lib.DeepAR(10**6),
    ],
)
def test_a_size_past_the_limits_is_refused(call):
    with pytest.raises(InputError, match="at most|GB of memory"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: d2lib.Minibatches([], [], 2),
        lambda: d2lib.to_onehot(empty(2, 0), 3),
        lambda: d2lib.masked_softmax(empty(0, 2, 2)),
        lambda: d2lib.Batch(empty(0, 2)),
        lambda: d2lib.path_quantiles(empty(0, 3), 0.5),
        lambda: d2lib.orthogonalize(empty(0, 3)),
        lambda: d2lib.token_losses(empty(0, 3), empty(0, 1)),
        lambda: d2lib.squared_loss(empty(0), empty(0)),
        lambda: d2lib.MaskedSoftmaxCELoss()(empty(0, 2, 3), empty(0, 2), None),
        lambda: d2lib.LabelSmoothing(3, 0)(empty(0, 3), empty(0)),
        lambda: d2lib.Sampler()(empty(0, 3)),
        lambda: d2lib.DotProductAttention()(*[empty(1, 0, 2)] * 3),
        lambda: d2lib.PositionalEncoding(2)(empty(1, 0, 2)),
        lambda: d2lib.parallel_scan(empty(0, 1, 1), empty(0, 1, 1), nd.ones((1, 1))),
        lambda: d2lib.distillation_loss(empty(0, 2), empty(0, 2)),
    ],
)
def test_an_empty_array_is_named(call):
    with pytest.raises(InputError, match="is empty"):
        call()


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({"cpu.max": "350000 100000", "memory.max": "4096"}, 3, 4096),
        ({"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        (
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}
            | {"memory/memory.limit_in_bytes": "4096"},
            0,
            4096,
        ),
        (
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
            | {"memory/memory.limit_in_bytes": "9223372036854771712"},
            None,
            None,
        ),
    ],
)
def test_a_container_s_limits_are_read_in_both_layouts(monkeypatch, tmp_path, files, cores, memory):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "CGROUP", tmp_path)
    assert limits.cpu_quota() == cores
    assert limits.memory_size() == (memory or psutil.virtual_memory().total)
