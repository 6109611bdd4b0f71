"""What to write in MXNet for a name that a learner remembers from PyTorch or NumPy."""


def _table(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


# Methods and attributes, and the functions of `nd`, `nn`, `autograd` and `gluon`.
ATTRIBUTES = _table(
    {
        "item": "Read a single number with .asscalar().",
        "numpy": "Convert an array with .asnumpy().",
        "tolist": "Make a list with .asnumpy().tolist().",
        "tensor Tensor from_numpy as_tensor asarray LongTensor": "Make an array with nd.array.",
        "view": "Use .reshape.",
        "view_as": "Use .reshape_like.",
        "contiguous": "Leave it out: every array is contiguous.",
        "permute": "Use .transpose, with the new order of all the axes as a tuple.",
        "t mT": "Swap two axes with .swapaxes.",
        "unsqueeze": "Use .expand_dims(axis).",
        "expand expand_as": "Use .broadcast_to(shape) or .broadcast_like(other).",
        "repeat_interleave": "Use .repeat(count, axis=...).",
        "chunk unbind": "Use .split(number_of_parts, axis=...).",
        "cat": "Use nd.concat(a, b, dim=...).",
        "clone": "Use .copy().",
        "dim": "The number of axes is .ndim.",
        "numel": "The number of elements is .size.",
        "device": "An array's device is its .context, and functions take one as ctx=.",
        "to cpu cuda": "Move an array with .as_in_context(ctx), and convert one with .astype.",
        "float long int double bool type type_as": (
            'Convert with .astype("float32") or the like. Ids and masks can stay float32.'
        ),
        "pow": "Use ** or nd.power.",
        "matmul mm bmm": "Use nd.dot for two matrices, and nd.batch_dot for batches of them.",
        "masked_fill": "Use nd.where, or subtract 1e9 * mask from scores before a softmax.",
        "tril triu": "Compare positions instead, as in i.reshape(-1, 1) >= i.reshape(1, -1).",
        "new_zeros new_ones new_empty new_full": "Use nd.zeros(shape) or nd.ones(shape).",
        "rand randn randint randn_like": "Random arrays come from nd.random, with shape=.",
        "multinomial": "Draw with nd.random.multinomial, or with the generator that you are given.",
        "clamp": "Use .clip(low, high), nd.maximum or nd.minimum.",
        "index_select gather": "Use nd.take for rows, or nd.pick for one entry of each row.",
        "var std": "Take the mean of the squared differences from the mean.",
        "logsumexp": "Use nd.log_softmax, or subtract the largest value before nd.exp.",
        "silu SiLU": "Write x * nd.sigmoid(x).",
        "gelu": "Use the layer nn.GELU().",
        "linear": "Use nd.dot(X, W, transpose_b=True), or nd.FullyConnected.",
        "cross_entropy CrossEntropyLoss nll_loss": (
            "Write -nd.pick(nd.log_softmax(logits), labels).mean(), or use "
            "gluon.loss.SoftmaxCrossEntropyLoss."
        ),
        "scaled_dot_product_attention": "Write it out with nd.batch_dot and nd.softmax.",
        "requires_grad requires_grad_": "Ask for an array's gradient with .attach_grad().",
        "no_grad": "Nothing is recorded outside autograd.record(). Inside, use autograd.pause().",
        "zero_grad": "Leave it out: backward() overwrites the gradients, and does not add to them.",
        "eval train training": "Leave it out: dropout is on only inside `with autograd.record():`.",
        "parameters named_parameters state_dict": "Use collect_params(), a dict of parameters.",
        "param_groups": "Change the rate with trainer.set_learning_rate(rate).",
        "optim Adam AdamW SGD": 'Use gluon.Trainer(params, "adam", {"learning_rate": ...}).',
        "clip_grad_norm_ utils": "Scale each gradient by max_norm / norm yourself.",
        "Module": "Inherit from nn.Block.",
        "Linear": "Use nn.Dense(outputs, flatten=False).",
        "ReLU Tanh Sigmoid": 'Use nn.Activation("relu") or the like.',
        "ModuleList append": "Keep layers in an nn.Sequential(), and fill it with .add(layer).",
        "Parameter register_parameter": 'Make one with self.params.get("name", shape=...).',
        "register_buffer": "Keep a constant array in a plain attribute.",
    }
)
IN_PLACE = "MXNet has no methods that end in _. Change an array with x[:] = ..., += or *=."

KEYWORDS = _table(
    {
        "dim": "Write axis=.",
        "dim0": "Use .swapaxes(first, second).",
        "keepdim": "Write keepdims=.",
        "device": "Write ctx=.",
        "size": "Write shape=.",
        "requires_grad": "Call .attach_grad() on the array.",
        "bias": "Write use_bias=.",
        "in_features out_features": "Write nn.Dense(outputs, in_units=inputs).",
        "num_embeddings embedding_dim": "Write nn.Embedding(vocab_size, width).",
        "batch_first": 'Write layout="NTC".',
        "lr": 'The option is "learning_rate".',
        "betas": 'The options are "beta1" and "beta2".',
        "eps": 'The option is "epsilon".',
        "weight_decay": 'The option is "wd".',
        "descending largest": "Write is_ascend=False.",
        "reduction": "A Gluon loss gives one value for each row. Call .mean() on that.",
        "start_dim": "Use .reshape: .flatten() always gives (batch, everything else).",
    }
)
