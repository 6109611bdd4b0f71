"""What must hold for every exercise."""

import re

import pytest

from d2lib.exercises.checking import judge
from d2lib.exercises.exercise import Exercise, Goal
from d2lib.exercises.finding import all_exercises
from d2lib.exercises.values import Raised

EXERCISES = {name: e for name, e in all_exercises().items() if isinstance(e, Exercise)}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_reference_is_repeatable_and_raises_nothing(name):
    exercise = EXERCISES[name]
    results = exercise.results_of(exercise.solution)
    assert len(results) >= 3
    assert not [result for result in results if isinstance(result, Raised)]
    assert judge(exercise, exercise.solution)
    assert len(exercise.mistakes) >= 2


@pytest.mark.parametrize("name", EXERCISES)
def test_another_seed_needs_other_results(name):
    """Or a table of the known inputs' results would pass `d2lib grade --seed`."""
    exercise = EXERCISES[name]
    known, *unseen = (repr(exercise.results_of(exercise.solution, [seed])) for seed in range(4))
    assert known not in unseen


@pytest.mark.parametrize("name", EXERCISES)
def test_a_wrapper_around_the_stored_solution_fails(name):
    exercise = EXERCISES[name]
    verdict = judge(exercise, lambda *args, **options: exercise.solution(*args, **options))
    assert "Write that part yourself" in verdict.report and not verdict


@pytest.mark.parametrize("name", EXERCISES)
def test_each_known_mistake_gets_its_own_message(name):
    exercise = EXERCISES[name]
    for message, function in exercise.mistakes.items():
        verdict = judge(exercise, function)
        assert (verdict.status, verdict.mistake) == ("failed", message), verdict.report
        assert not re.search("LookupError|NameError", verdict.report)  # a `variant` that is stale


def test_the_size_of_the_course():
    current = EXERCISES.values()
    assert len(current) >= 120
    assert len({message for exercise in current for message in exercise.mistakes}) >= 350
    assert sum(isinstance(exercise, Goal) for exercise in all_exercises().values()) == 4
