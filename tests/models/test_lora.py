import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

import d2lib


def test_merging_keeps_the_logits_of_a_tied_model():
    model, X = d2lib.GPT(7, 8, 1, 2, tie=True), nd.array([[1, 2, 3]])
    adapters = d2lib.add_lora(model, 2)
    model.initialize(mx.init.Normal(0.5))
    for param in adapters.collect_params().values():
        param.set_data(nd.random.normal(0, 0.3, param.shape))
    before = model(X, None)[0].asnumpy()
    d2lib.merge_lora(model)
    assert type(model.blocks[0].ffn.expand) is mx.gluon.nn.Dense
    np.testing.assert_allclose(model(X, None)[0].asnumpy(), before, atol=1e-3)


def test_a_model_that_is_refused_is_left_as_it_was():
    model = d2lib.Seq2SeqAttentionDecoder(7, 4, 4, 1)
    before = repr(model)
    with pytest.raises(d2lib.InputError, match="no activation"):
        d2lib.add_lora(model, 1)
    assert repr(model) == before and model.dense.weight.grad_req == "write"
