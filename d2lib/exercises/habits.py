"""The habits of PyTorch and the slips of Gluon, told from the error that they cause.

Many of these errors arise deep inside MXNet, and say nothing about their cause. So each rule also
looks at the learner's line, and at the arguments of the function that this line called.
"""

import re
from dataclasses import dataclass
from types import FrameType
from typing import Any

from mxnet import Context, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.reporting import frames_of, last_own_line
from d2lib.exercises.torch_names import ATTRIBUTES, IN_PLACE, KEYWORDS
from d2lib.exercises.values import Raised
from d2lib.exercises.watching import CHECK, LEARNER, author_of, author_of_frame

NO_DATA = "A Gluon Parameter is not an array. Its values are param.data(), as in self.gain.data()."
NO_CALL = "A Gluon Parameter's data and grad are methods. Call them: param.data() and param.grad()."
NO_LIST = (
    "You have a list of arrays where one array is needed. Join them with nd.stack(*arrays) or "
    "nd.concat(*arrays, dim=...)."
)
# A pattern of the error's text, a pattern of the learner's line, and what the two mean together.
SLIPS = [
    (r"name '(torch|F)' is not defined|No module named 'torch", "", (
        "This is MXNet, not PyTorch. Its functions on arrays are in nd."
    )),
    (r"for @=?: .*NDArray", "", "MXNet's arrays have no @. " + ATTRIBUTES["matmul"]),
    (r"for (unary ~|[&|]=?): .*NDArray", "", (
        "MXNet's masks are arrays of 0 and 1, without ~, & or |. Write 1 - mask, or multiply two."
    )),
    (r"'int' object is not callable", r"\.size\(", (
        "In MXNet, .size is the number of elements. For PyTorch's .size(), read .shape."
    )),
    (r"'NDArray' object is not callable", r"\.grad\(", "An array's .grad takes no brackets."),
    (r"bound method Parameter\.(data|grad)", "", NO_CALL),
    (r"'(method|function)'", r"\.(data|grad)\b(?!\()", NO_CALL),
    (r"Overriding Parameter attribute", "", (
        "Gluon does not tie weights by assignment. Multiply by the other layer's weight.data(), or "
        "make the layer with params=other.params."
    )),
    (r"'str' object has no attribute '(grad|data|grad_req)'", "", (
        "A loop over collect_params() gives the names. Loop over its .values()."
    )),
    (r"(type|operand).*\bParameter'|got Parameter |'Parameter' object", "", NO_DATA),
    (r"__call__\(\) got an unexpected keyword", "", (
        "A Gluon block takes its arguments by position only. Leave out the name and the = sign."
    )),
    (r"step\(\) missing .*batch_size", "", (
        "trainer.step(n) needs the number to divide the gradients by. For a mean loss, that is 1."
    )),
    (r"NDArray type, but got [\[(]\s*\[", r"\b(concat|stack|add_n)\((?!\*)", (
        "nd.concat and nd.stack take the arrays one by one, not as a list: nd.stack(*arrays)."
    )),
    (r"NDArray type, but got \[\s*\[.*<NDArray", "", NO_LIST),
    (r"Argument (data|lhs|rhs) must have NDArray type, but got -?[\d.e-]+$", "", (
        "MXNet's operators take arrays, not plain numbers. For a number, use Python's math module."
    )),
    (r"Argument (length|weight) must have NDArray type, but got -?\d+$|Positional arguments must "
     r"have NDArray type, but got -?\d+$", "", (
        "That number was taken for an array. Give it by name: axis=, or dim= in nd.concat."
    )),
    (r"values to unpack|evenly|divide|divisible", r"\.split\((?!num_outputs|sep)[A-Za-z\[(]", (
        "MXNet's split takes the number of parts, where PyTorch's takes the size of each. Write "
        ".split(3, axis=...) for three."
    )),
    (r"values to unpack", r"\w, *\w+ *=.*\.(max|min|topk|sort)\(", (
        "MXNet's max, min, sort and topk give one array, not values and indices. See argmax and "
        'argsort, and topk\'s ret_typ="both".'
    )),
    (r"Operator where inferring shapes", "", (
        "nd.where does not broadcast. Give all three arrays one shape, with .broadcast_like."
    )),
    (r"not in a computational graph", r"\)\.backward\(", (
        "Only what runs inside `with autograd.record():` is recorded. Move the last step of the "
        "loss, such as its .mean(), into that block."
    )),
    (r"The current array is not a scalar", "", (
        ".asscalar() needs an array of one number, and this one has several. A Gluon loss has one "
        "for each row, so take its .mean() first."
    )),
    (r"(float|int)\(\) argument must be.*'NDArray'|NDArray\.__format__", "", ATTRIBUTES["item"]),
    (r"indices must be integers.*(NDArray|float32)|(NDArray|float32)' object cannot be", "", (
        "MXNet gives indices, such as argmax's, as arrays of floats. Write int(x.asscalar())."
    )),
    (r"truth value of an NDArray", r"\b(if|while) (not )?[\w.]+( *:| else| and| or)|\w or \w", (
        "To ask whether there is an array at all, write `is None` or `is not None`. `if` alone "
        "asks about its values."
    )),
    (r"has not been initialized yet because initialization was deferred", "", (
        "A layer makes its weights at its first call, so param.data() fails until then. Give the "
        "layer in_units=, or read the weights later."
    )),
    (r"Parameter '.*' has not been initialized\. ", "", (
        "initialize() has not reached this parameter. It finds those from self.params.get, not a "
        "bare gluon.Parameter, and layers that __init__ keeps in attributes or an nn.Sequential."
    )),
]  # fmt: skip


@dataclass(frozen=True)
class Crash:
    error: BaseException
    line: str  # the last of the learner's own that ran
    own: list[FrameType]  # the learner's frames, outermost first
    below: list[FrameType]  # those of the functions which that line called

    def calls(self, *names: str) -> list[dict[str, Any]]:
        """The arguments of the functions of these names, among those `below`."""
        return [frame.f_locals for frame in self.below if frame.f_code.co_name in names]


def habit_behind(result: Raised) -> str | None:
    """The habit or slip that caused an error, if it is a known one."""
    frames, place = [frame for frame, _ in frames_of(result)], last_own_line(result)
    own = [frame for frame in frames if author_of_frame(frame) == LEARNER]
    below = frames[frames.index(own[-1]) + 1 :] if own else frames
    crash = Crash(result.error or Exception(), (place and place.line) or "", own, below)
    rules = _misplaced_arguments, _unknown_attribute, _known_error, _unknown_keyword, _recording
    return next(filter(None, (rule(crash) for rule in rules)), None)


def _misplaced_arguments(crash: Crash) -> str | None:
    """Where PyTorch takes several numbers or layers in a row, MXNet takes other things."""
    for call in crash.calls("__init__"):
        if isinstance(call.get("self"), nn.Dense) and isinstance(call.get("activation"), int):
            return (
                "nn.Dense takes only the number of outputs, where nn.Linear takes inputs and "
                "outputs. Write nn.Dense(outputs, flatten=False): it finds its inputs by itself."
            )
    is_in_a_row = "positional argument" in str(crash.error)
    if any(
        isinstance(call.get("prefix"), gluon.Block | list) for call in crash.calls("__init__")
    ) or (is_in_a_row and re.search(r"\bSequential\((?!\))", crash.line)):
        return "nn.Sequential() takes no layers. Make it empty, and then call .add(*layers)."
    if any(
        not isinstance(call.get("ctx"), Context | None)
        for call in crash.calls("zeros", "ones", "empty", "full")
    ) or (is_in_a_row and re.search(r"\bnd\.(zeros|ones|empty)\((?!\()", crash.line)):
        return "MXNet takes a shape as one tuple: nd.zeros((a, b, c)), not nd.zeros(a, b, c)."
    for call in crash.calls("transpose"):
        if isinstance(call.get("self"), NDArray) and len(call.get("args", ())) > 1:
            return (
                "MXNet's transpose takes the new order of all the axes as one tuple, such as "
                "(0, 2, 1, 3). For PyTorch's .transpose(1, 2), write .swapaxes(1, 2)."
            )
    if "unhashable type: 'list'" in str(crash.error) and crash.calls("collect_params"):
        return "A Sequential's add takes the layers one by one, not as a list: .add(*layers)."
    if any(len(call.get("args", ())) > 2 for call in crash.calls("repeat")):
        return "For PyTorch's .repeat(a, b, c), write .tile((a, b, c))."
    return None


def _unknown_attribute(crash: Crash) -> str | None:
    owner, name = getattr(crash.error, "obj", None), getattr(crash.error, "name", None)
    if not isinstance(crash.error, AttributeError) or not name:
        return None
    if isinstance(owner, gluon.Block) and "_children" not in vars(owner):
        return "Your __init__ must start with super().__init__(), which sets the block up."
    if isinstance(owner, list) and owner and isinstance(owner[0], NDArray):
        return NO_LIST if hasattr(NDArray, name) else None
    if isinstance(owner, gluon.Parameter) and hasattr(NDArray, name):
        return NO_DATA
    module = getattr(owner, "__name__", None) or type(owner).__module__
    is_mxnets = module.startswith("mxnet") or (
        isinstance(owner, gluon.Block) and author_of(module) == CHECK
    )
    if not is_mxnets and not (isinstance(owner, gluon.Block) and name == "register_buffer"):
        return None
    if name in ATTRIBUTES:
        return f"`{name}` is PyTorch's name, not MXNet's. {ATTRIBUTES[name]}"
    if isinstance(owner, NDArray) and name.endswith("_"):
        return IN_PLACE
    if isinstance(owner, NDArray) and callable(getattr(nd, name, None)):
        return f"In MXNet, `{name}` is a function and not a method: write nd.{name}(array, ...)."
    return None


def _known_error(crash: Crash) -> str | None:
    text = str(crash.error).strip()
    # A method that was not called may have waited in a variable since an earlier line.
    values = crash.own[-1].f_locals.values() if crash.own else ()
    is_waiting = any(
        getattr(value, "__func__", None) in (gluon.Parameter.data, gluon.Parameter.grad)
        for value in values
        if callable(value)
    )
    line = crash.line + " .data" * is_waiting
    for error, code, advice in SLIPS:
        if re.search(error, text, re.DOTALL) and re.search(code, line):
            return advice
    return None


def _unknown_keyword(crash: Crash) -> str | None:
    found = re.search(r"(?:keyword argument|Cannot find argument) '(\w+)'", str(crash.error))
    if not found:
        return None
    if crash.below:
        is_mxnets = crash.below[-1].f_globals["__name__"].startswith("mxnet")
    else:  # the function never started, so only the error's text names it
        name = re.split(r"\W", str(crash.error))[0]
        is_mxnets = name == "NDArray" or bool(re.search(rf"\b(nd|nn|gluon)\.{name}\(", crash.line))
    if not is_mxnets:
        return None
    if found[1] == "axis" and "concat" in crash.line:
        return "nd.concat alone calls its axis dim=."
    # MXNet reports only the first, and dim= often comes with keepdim=.
    pair = [name for name in ("dim", "keepdim") if re.search(rf"\b{name}=", crash.line)]
    used = pair if found[1] in pair else [found[1]] * (found[1] in KEYWORDS)
    advice = [f"`{name}` is PyTorch's keyword, not MXNet's. {KEYWORDS[name]}" for name in used]
    return " ".join(advice) or None


def _recording(crash: Crash) -> str | None:
    """These errors mean something else in code that has its own `autograd.record()`."""
    if not crash.own or any("record" in frame.f_code.co_names for frame in crash.own):
        return None
    text = str(crash.error)
    if re.search("are not supported when recording|already in a computational graph", text):
        return (
            "This line changes an array in place, which MXNet cannot differentiate. Make a new "
            "array: X = X + Y for X += Y, and nd.where or nd.concat for X[...] = Y."
        )
    if "not in a computational graph" in text:
        return (
            "MXNet records nothing unless it is asked to. Put the forward pass and the loss "
            "inside `with autograd.record():`, and call backward() after that block."
        )
    return None
