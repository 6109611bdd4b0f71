"""Name a wrong answer's mistake, but only where it surely is that one."""

import re
from typing import Any

from d2lib.exercises.exercise import SEEDS, Exercise, Function
from d2lib.exercises.gradients import SHAPES
from d2lib.exercises.values import Raised, agree, is_usable
from d2lib.runtime.console import listed

NO_GRADIENT = (
    "Call x.attach_grad() before `with autograd.record():`. An update such as `x = x - ...` makes "
    "a new array, which has no gradient attached. `x -= ...` keeps the old one."
)
# What the errors that learners meet most often mean, by a pattern in their text.
ADVICE = {
    r"are not supported when recording|already in a computational graph": (
        "An array was changed in place inside `with autograd.record():`. Record only the forward "
        "pass, and update after the block has ended. Inside it, write x = x + y for x += y."
    ),
    r"no inputs in computation graph that require grad": (
        f"Nothing that was recorded has a gradient attached. {NO_GRADIENT}"
    ),
    r"not in a computational graph": (
        "backward() found no recorded path to its inputs. Compute the result inside `with "
        f"autograd.record():`, from MXNet arrays all the way. {NO_GRADIENT}"
    ),
    r"unsupported operand.*NoneType|NoneType'> not supported": (
        "One operand is None. `.grad` is None for an array without attach_grad(), and so is the "
        "result of a function without `return`."
    ),
    r"numpy.ndarray'> not supported|must have NDArray type, but got \[[^<]*$": (
        "MXNet's operators take only its own arrays. Convert with nd.array(...)."
    ),
    r"truth value of an NDArray": (
        "`if`, `max` and `min` need one number, and got an array. To compare entry by entry, use "
        "nd.maximum, nd.minimum or nd.where."
    ),
    r"could not be broadcast|dot shape error|Shape inconsistent|[Tt]arget shape size": (
        "The shapes do not fit together. Print them just before this line."
    ),
    r"Incompatible attr.*(float|int)\d\d": (
        'The arrays have different types. Convert one with .astype("float32").'
    ),
}


def advice_on(result: Raised) -> str:
    """What an error means in plain words, or "" if it is not one of the usual ones."""
    text = str(result.error)
    return next((advice for pattern, advice in ADVICE.items() if re.search(pattern, text)), "")


def misplaced_parameters(expected: Any, actual: Any) -> str | None:
    """What is wrong with a block whose parameters have other names than the solution's."""
    if not all(isinstance(parts, dict) and SHAPES in parts for parts in (expected, actual)):
        return None
    missing = [name for name in expected[SHAPES] if name not in actual[SHAPES]]
    extra = [name for name in actual[SHAPES] if name not in expected[SHAPES]]
    if extra and not missing and all(name.endswith("bias") for name in extra):
        return f"Your block should not have {listed(extra)}. Pass use_bias=False to nn.Dense."
    if missing and not extra and not any(name.endswith("bias") for name in missing):
        return (
            f"Gluon does not find {listed(missing)} in your block. A plain array, or a layer in a "
            'plain list, is not trained. Use self.params.get("name", shape=...) or nn.Sequential.'
        )
    return None


def recognise(exercise: Exercise, answer: Function) -> str | None:
    """The one known mistake that behaves as `answer` does, if there is one."""
    expected, *known = exercise.known_results
    actual = exercise.results_of(answer, SEEDS)
    exact, near = [], []
    for message, theirs in zip(exercise.mistakes, known):
        alike = [_are_alike(exercise, a, b) for a, b in zip(theirs, actual)]
        shared = {
            repr(result)
            for same, right, result in zip(alike, expected, actual)
            if same and is_usable(result) and not _are_alike(exercise, right, result)
        }
        if all(alike):
            exact.append(message)
        # A second flaw may crash or overflow in an edge case. The mistake must then explain all
        # the other results, and several different wrong ones among them.
        elif len(shared) >= 3 and all(same or not is_usable(r) for same, r in zip(alike, actual)):
            near.append(message)
    found = exact or near
    return found[0] if len(found) == 1 else None


def _are_alike(exercise: Exercise, first: Any, second: Any) -> bool:
    """Many unrelated slips raise the same kind of error, so errors must also read the same."""
    if isinstance(first, Raised) and isinstance(second, Raised):
        return first == second
    return agree(first, second, exercise.rtol, exercise.atol)
