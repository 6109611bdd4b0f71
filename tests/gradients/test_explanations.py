import mxnet as mx
import numpy as np
import pytest
from matplotlib import pyplot as plt
from mxnet import nd
from mxnet.gluon import nn
from numpy.testing import assert_allclose, assert_array_equal

import d2lib as d2l

VOCAB = d2l.Vocab("abc<$ \n")


def sequence(*layers, ctx=None):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(mx.init.Normal(0.4), ctx)
    return net


def language_model(kind, embed_size, ctx=None):
    layer = d2l.rnn_layer(kind, 8, 2, dropout=0.5)
    model = d2l.RNNModel(layer, len(VOCAB), embed_size=embed_size, dropout=0.5)
    model.initialize(mx.init.Normal(0.4), ctx)
    return model


def log_probability(model, text, target, scales):
    """By the model's own forward pass, with each token's vector scaled. Tokens must differ."""
    weight = (model.embedding.weight if model.embedding else model.rnn.l0_i2h_weight).data()
    original, factors = weight.copy(), np.ones(len(VOCAB))
    factors[VOCAB[list(text)]] = scales
    weight *= nd.array(factors[:, None] if model.embedding else factors[None], weight.context)
    X = nd.array([VOCAB[list(text)]], weight.context)
    logits, _ = model(X, model.begin_state(batch_size=1, ctx=weight.context))
    value = nd.log_softmax(logits)[-1, VOCAB[target]].asscalar()
    weight[:] = original
    return value


@pytest.mark.parametrize("embed_size", [None, 5])
@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_token_saliency_agrees_with_the_model_itself(kind, embed_size, ctx):
    model, text = language_model(kind, embed_size, ctx), "cab "
    full = log_probability(model, text, "a", 1)
    local = d2l.token_saliency(model, text, VOCAB, "a", method="gradient-x-input")
    assert local.scores.context == ctx
    assert local.probability == pytest.approx(np.exp(full), rel=1e-4)
    ups, downs = (
        np.array([log_probability(model, text, "a", 1 + h * row) for row in np.eye(4)])
        for h in (0.01, -0.01)
    )
    assert np.abs(ups - downs).max() / 0.02 > 5e-3
    assert_allclose(local.scores.asnumpy(), (ups - downs) / 0.02, atol=3e-4)

    integrated = d2l.token_saliency(model, text, VOCAB, "a").scores.sum().asscalar()
    assert integrated == pytest.approx(full - log_probability(model, text, "a", 0), abs=3e-4)
    lengths = d2l.token_saliency(model, text, VOCAB, method="gradient").scores.asnumpy()
    assert lengths.shape == (4,) and (lengths > 0).all()
    assert model.rnn._dropout == 0.5 and not model.dense.weight.grad().asnumpy().any()


def test_the_default_target_is_the_likeliest_token():
    model = language_model("gru", None)
    likeliest = max(VOCAB, key=lambda token: log_probability(model, "b", token, 1))
    assert d2l.token_saliency(model, "b", VOCAB).target == likeliest


def test_the_drawing_shades_tokens_and_keeps_them_text():
    found = d2l.TokenSaliency(["<script>", "b", "c"], nd.array([2, 0, -2]), "<i>", 0.5, " ")
    page = found._repr_html_()
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page
    orange, white, blue = (part[:6] for part in page.split("background:#")[1:])
    assert white == "ffffff" and orange[:2] > orange[4:] and blue[:2] < blue[4:]
    assert "'<script>' +2.00" in repr(found)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("", VOCAB), "at least one token"),
        (([1, 2], VOCAB), "list of strings"),
        (("ab", VOCAB, "z"), "not a token"),
        (("ab", d2l.Vocab("ab")), "vocab has 3"),
    ],
)
def test_token_saliency_refuses(arguments, message):
    with pytest.raises(d2l.InputError, match=message):
        d2l.token_saliency(language_model("gru", None), *arguments)


def test_saliency_of_a_linear_model_and_completeness(ctx):
    X, baseline = nd.random.normal(shape=(3, 4), ctx=ctx), nd.ones(4, ctx)
    linear = sequence(nn.Dense(2), ctx=ctx)
    found = d2l.saliency(linear, X, [1, 0, 1], method="gradient")
    rows = linear[0].weight.data().asnumpy()[[1, 0, 1]]
    assert found.context == ctx
    assert_allclose(found.asnumpy(), rows)
    found = d2l.saliency(linear, X, [1, 0, 1], method="gradient-x-input", baseline=baseline)
    assert_allclose(found.asnumpy(), rows * (X.asnumpy() - 1), rtol=1e-5)
    net = sequence(nn.Dense(8, "tanh"), nn.Dense(2), ctx=ctx)
    total = d2l.saliency(net, X, 1, baseline=baseline).sum(axis=1)
    assert_allclose(total.asnumpy(), (net(X) - net(baseline[None]))[:, 1].asnumpy(), atol=1e-3)
    with pytest.raises(d2l.InputError, match="classes are 0 to 1"):
        d2l.saliency(net, X, 2)


RULES = [
    {"rule": "z+"},
    {"rule": "w2"},
    {"rule": "clipped-z"},
    {"first_rule": "w2"},
    {"first_rule": "zB", "bounds": (-1, 1)},
]


def convolutional(ctx=None, use_bias=False):
    inner = nn.HybridSequential()
    inner.add(nn.Conv2D(6, 2, use_bias=use_bias), nn.Activation("relu"), nn.AvgPool2D())
    return sequence(
        nn.Conv2D(4, 3, padding=1, activation="relu", use_bias=use_bias),
        nn.MaxPool2D(3, 2),
        inner,
        nn.Flatten(),
        nn.Dropout(0.5),
        nn.Dense(12, "relu", use_bias=use_bias),
        nn.Dense(10, use_bias=use_bias),
        ctx=ctx,
    )


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_relevance_is_conserved_across_layers_without_bias(rules, ctx):
    net, X = convolutional(ctx), nd.random.uniform(-1, 1, (3, 2, 12, 12), ctx=ctx)
    net.hybridize()
    layers = d2l.relevance_by_layer(net, X, **rules)
    assert len(layers) == 5 and layers[0].shape == X.shape
    for R in layers:
        assert R.context == ctx and R.min().asscalar() >= 0
        assert_allclose(R.flatten().sum(1).asnumpy(), net(X).max(1).asnumpy(), rtol=1e-5)


def test_w2_in_every_layer_is_conserved_through_pools_of_zeros():
    net, X = convolutional(), nd.zeros((1, 2, 12, 12))
    X[:, :, :3, :3] = 1
    for R in d2l.relevance_by_layer(net, X, rule="w2"):
        assert R.sum().asscalar() == pytest.approx(net(X).max().asscalar(), rel=1e-5)


@pytest.mark.parametrize(
    "rules, target, expected",
    [
        # x = (1, 0.5, -1). Output 0 has the products (2, -0.5, 1), output 1 has (1, -2, -1).
        ({"rule": "z+"}, 0, 2.5 * np.array([2, 0, 1]) / 3),
        ({"rule": "w2"}, 0, 2.5 * np.array([4, 1, 1]) / 6),
        ({"rule": "clipped-z"}, 0, 2.5 * np.array([2, 0, 1]) / 3),
        ({"rule": "clipped-z"}, 1, -2 * np.array([0, 2, 1]) / 3),
        ({"first_rule": "zB", "bounds": (-1, 1)}, 0, 2.5 * np.array([4, 0.5, 2]) / 6.5),
    ],
)
def test_each_rule_on_worked_numbers(rules, target, expected):
    layer = nn.Dense(2, in_units=3)
    layer.initialize(mx.init.Constant(nd.array([[2, -1, -1], [1, -4, 1]])))
    found = d2l.relevance(layer, nd.array([[1, 0.5, -1]]), target, **rules)
    assert_allclose(found.asnumpy()[0], expected, rtol=1e-6)


def test_a_bias_keeps_its_share():
    layer = nn.Dense(1, in_units=2, bias_initializer="ones")
    layer.initialize(mx.init.One())
    assert_allclose(d2l.relevance(layer, nd.array([[1, 2]])).asnumpy(), [[1, 2]])  # of 4


@pytest.mark.parametrize(
    "layer, options, message",
    [
        (nn.BatchNorm, {}, "no rule for BatchNorm"),
        (nn.Flatten, {"rule": "zB"}, "rule must be"),
        (nn.Flatten, {"first_rule": "zB"}, "go together"),
        (nn.Flatten, {"first_rule": "zB", "bounds": (0, 0.5)}, "outside bounds"),
        (nn.Flatten, {"target": [0, 1, 0]}, "3 classes for 2"),
    ],
)
def test_relevance_refuses(layer, options, message):
    with pytest.raises(d2l.InputError, match=message):
        d2l.relevance(sequence(layer(), nn.Dense(2)), nd.ones((2, 3)), **options)


def test_maps_are_drawn_about_zero():
    images = nd.random.uniform(shape=(2, 1, 4, 4))
    figure = d2l.show_attributions(images, {"$\\bad$": -images}, ["$\\x$", 2])
    figure.canvas.draw()
    drawn = figure.axes[3].images[0]
    assert_array_equal(drawn.get_array(), -images[1, 0].asnumpy())
    assert drawn.norm(0) == 0.5
    plt.close(figure)
    with pytest.raises(d2l.InputError, match="shape"):
        d2l.show_attributions(images, {"short": images[:1]})
