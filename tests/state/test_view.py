from dataclasses import replace
from random import Random

import pytest

from controller.model.facts.pods import Namespace, Pod, PodController, Shape
from controller.state.state import State
from controller.state.view import View
from tests.scheduling import manifests as m
from tests.scheduling.differential.generator import generate


def test_a_nodes_total_follows_its_pods():
    view = m.view_of(
        m.pod("a", "n", requests={"cpu": "1", "example.com/gpu": "1"}),
        m.pod("b", "n", requests={"cpu": "2"}),
        m.pod("c", requests={"cpu": "4"}),
    )
    assert view.requested("n") == {"cpu": 3000, "example.com/gpu": 1, "pods": 2}
    view.put(replace(view.pods["shop/c"], node="n"), 3)
    view.remove("Pod", "shop/a")
    assert view.requested("n") == {"cpu": 6000, "pods": 2}
    assert (view.unbound_at, view.unbound_pods) == ({}, {})


def contents(thing):
    """Everything that an object holds, private indexes included, without regard to order."""
    if isinstance(thing, dict):
        return {key: contents(value) for key, value in thing.items()}
    if hasattr(thing, "__dict__"):
        return contents(vars(thing))
    return thing


@pytest.mark.parametrize("seed", range(5))
def test_the_indexes_hold_no_trace_of_facts_that_have_gone(seed):
    rng = Random(seed)
    view = m.view_of(*(each for number in range(15) for each in generate(seed, number).objects()))
    for fact in reversed(list(view.facts())):
        if isinstance(fact, Shape) and view.pods_by_shape[fact.key]:
            view.put(fact, 0)
        elif rng.random() < (0.9 if isinstance(fact, Pod | Shape) else 0.5):
            view.remove(type(fact).__name__, fact.key)

    restored = View()
    for fact in view.facts():
        restored.put(fact, view.unbound_at.get(fact.key, 0))

    assert list(restored.facts()) == list(view.facts())
    indexes = [name for name in vars(view) if name not in ("_facts", "revisions")]
    assert [contents(vars(restored)[i]) for i in indexes] == [
        contents(vars(view)[i]) for i in indexes
    ]


@pytest.mark.parametrize("seed", range(3))
def test_added_shapes_are_indexed_like_others_and_leave_the_view_alone(seed):
    objects = (each for number in range(15) for each in generate(seed, number).objects())
    known = [*m.view_of(*objects).shapes.values()]

    def view_with(shapes):
        view = View()
        for shape in shapes:
            view.put(shape, 0)
        return view

    for added in known:
        others = [shape for shape in known if shape is not added]
        view = view_with(others)
        extended = view.with_shapes([added])
        assert contents(extended.shape_index) == contents(view_with(known).shape_index)
        assert contents(view.shape_index) == contents(view_with(others).shape_index)


def test_what_is_derived_lasts_until_one_of_its_sources_changes():
    state = State()

    def derive(view):
        return [*view.all(Namespace)]

    first = state.derived(derive, Namespace)
    state.view.put(PodController("Job/a/b"), 0)
    assert state.derived(derive, Namespace) is first
    state.view.put(Namespace("shop"), 0)
    assert state.derived(derive, Namespace) == ["shop"]
    state.view.remove("Namespace", "shop")
    assert state.derived(derive, Namespace) == []
