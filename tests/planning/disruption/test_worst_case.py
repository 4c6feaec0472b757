"""A node stays if the scheduler could strand one of its pods."""

from collections import Counter
from functools import cache
from random import Random

import pytest

from controller.model.facts.selectors import PodTerm
from controller.model.names import HOSTNAME_LABEL
from tests.planning.disruption.sketch import Sketch, selecting


def with_gaps(gaps, idle=1, **settings):
    """Busy nodes b0, b1 and so on with this much CPU free, and the idle a0."""
    sketch = Sketch(**settings)
    sketch.add_group("a", idle)
    sketch.add_group("b", len(gaps))
    for index, gap in enumerate(gaps):
        sketch.add_pods(f"load{index}", f"b{index}", cpu=4000 - gap)
    return sketch


@cache
def can_strand(pods, gaps):
    """By trying every order and every node."""
    for index, pod in enumerate(pods):
        homes = [home for home, gap in enumerate(gaps) if gap >= pod]
        rest = pods[:index] + pods[index + 1 :]
        after = (tuple(sorted((*gaps[:h], gaps[h] - pod, *gaps[h + 1 :]))) for h in homes)
        if not homes or any(can_strand(rest, each) for each in after):
            return True
    return False


def test_the_bounded_search_agrees_with_one_that_tries_everything():
    random, seen = Random(0), Counter()
    for _ in range(600):
        pods = tuple(random.choice((100, 200, 300, 500, 800)) for _ in range(random.randint(2, 5)))
        gaps = tuple(random.randrange(200, 1400, 100) for _ in range(random.randint(2, 4)))
        sketch = with_gaps(gaps)
        for index, cpu in enumerate(pods):
            sketch.add_pods(f"pod{index}", "a0", cpu=cpu)
        seen[sketch.settle().verdict("a0"), can_strand(pods, gaps)] += 1
    assert not seen["MayBeStranded", False]
    assert not seen["unneeded", True]
    assert min(seen["MayBeStranded", True], seen["unneeded", False]) > 50


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [((1000, 600), "MayBeStranded"), ((1000, 400), "unneeded"), ((1000, 1000), "unneeded")],
)
def test_wherever_a_pod_lands_the_one_that_must_join_it_needs_room(gaps, verdict):
    sketch = with_gaps(gaps)
    sketch.add_pods("cache", "a0", cpu=500)
    near = PodTerm(HOSTNAME_LABEL, selecting(app="cache"), ("ns",))
    sketch.add_pods("web", "a0", cpu=400, affinity=(near,))
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(("gaps", "victims"), [((1000, 400), 1), ((1400, 400), 2)])
def test_two_nodes_go_together_only_if_their_pods_cannot_crowd_each_other_out(gaps, victims):
    sketch = with_gaps(gaps[::-1], idle=2, max_drain_parallelism=2)
    sketch.add_pods("small", "a0", cpu=400)
    sketch.add_pods("large", "a1", cpu=1000)
    sketch.settle()
    assert sorted(sketch.timers) == ["a0", "a1"]
    assert len(sketch.watch(10).victims()) == victims
