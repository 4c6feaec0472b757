"""Chooses among the groups that could take pending pods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from controller.model.facts.groups import Group, Priorities
from controller.model.facts.selectors import Amounts
from controller.model.money import basis, figure
from controller.model.patterns import compiled
from controller.model.prose import counted
from controller.model.reasons.limits import ForGroup
from controller.model.reasons.scale_up import LostToExpander
from controller.planning.costs import assumed_cost


@dataclass(frozen=True, slots=True)
class Option:
    """What would come of growing one group."""

    group: Group
    capacity: Amounts
    """Of one node."""
    nodes: int
    pods: int
    requested: Amounts
    price: float | None
    """Of one node."""
    assumed: bool


@dataclass(frozen=True, slots=True)
class Score:
    cost: float
    text: str


Expander = Callable[[Option, Priorities | None], Score]


def _cheapest(option: Option, _: Priorities | None) -> Score:
    """By price for the requests that it takes, as groups may take different pods."""
    if option.price is None:
        return Score(float("inf"), "no price")
    price = option.price * option.nodes
    text = f"{figure(price)} an hour for {counted(option.pods, 'pod')}{basis(option.assumed)}"
    # Rounded, so that equal prices tie however they were added up.
    return Score(float(f"{price / (assumed_cost(option.requested) or option.pods):.9g}"), text)


def _least_waste(option: Option, _: Priorities | None) -> Score:
    idle = [
        1 - option.requested.get(name, 0) / (option.capacity[name] * option.nodes)
        for name in ("cpu", "memory")
        if option.capacity.get(name)
    ]
    # Rounded, so that a few kilobytes of memory do not decide before the next expander can.
    return Score(round(sum(idle), 4), f"{sum(idle) / 2:.0%} idle")


def _most_pods(option: Option, _: Priorities | None) -> Score:
    return Score(-option.pods, counted(option.pods, "pod"))


def _least_nodes(option: Option, _: Priorities | None) -> Score:
    return Score(option.nodes, counted(option.nodes, "node"))


def _price(option: Option, _: Priorities | None) -> Score:
    if option.price is None or option.assumed:
        return Score(float("inf"), "no price")
    per_pod = option.price * option.nodes / option.pods
    return Score(round(per_pod, 9), f"{per_pod:.4g} a pod")


@lru_cache(maxsize=4096)
def priority_of(group: str, priorities: Priorities | None) -> int | None:
    for priority, patterns in priorities.tiers if priorities else ():
        if any(found.search(group) for found in map(compiled, patterns) if found):
            return priority
    return None


def _priority(option: Option, priorities: Priorities | None) -> Score:
    priority = priority_of(option.group.key, priorities)
    if priority is None:
        return Score(float("inf"), "no priority")
    return Score(-priority, f"priority {priority}")


EXPANDERS: dict[str, Expander] = {
    "cheapest": _cheapest,
    "least-waste": _least_waste,
    "most-pods": _most_pods,
    "least-nodes": _least_nodes,
    "price": _price,
    "priority": _priority,
}


def choose(
    options: Sequence[Option], chain: Sequence[str], priorities: Priorities | None, random: Random
) -> tuple[Option, list[ForGroup]]:
    """The winner, and why each other option lost. A tie after the last expander goes by lot."""
    losers: list[tuple[Option, str, str, str]] = []
    for name in chain:
        if name not in EXPANDERS:
            break
        scores = [EXPANDERS[name](option, priorities) for option in options]
        best = min(scores, key=lambda score: score.cost)
        ranked = list(zip(options, scores, strict=True))
        losers += [
            (item, name, its.text, best.text) for item, its in ranked if its.cost > best.cost
        ]
        options = [item for item, its in ranked if its.cost == best.cost]
    winner = options[int(random.random() * len(options))]
    losers += [(option, "random", "", "") for option in options if option is not winner]
    return winner, [
        ForGroup(option.group.key, LostToExpander(name, winner.group.key, score, best_score))
        for option, name, score, best_score in losers
    ]
