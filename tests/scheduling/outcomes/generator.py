"""A design from a seed."""

from dataclasses import replace
from random import Random

from tests.scheduling.outcomes.design import HOST, ZONE, Design, Group, Workload


def generate(seed):
    random = Random(seed)
    groups = [_group(random, "a", 2, 4), _group(random, "b", 0, 1)][: random.choice((1, 2, 2))]
    daemon_cpu = random.choice((0, 0, 200, 600))
    free = [group.cpu - daemon_cpu for group in groups for _ in range(group.size)]
    workloads = []
    # Busy nodes stay, and leave the scheduler a few small gaps to choose from.
    for node in random.sample(range(len(free)), random.randrange(len(free))):
        cpu = free[node] * random.choice((55, 65, 80)) // 100
        free[node] -= cpu
        workloads.append(Workload(f"load{node}", cpu, on=(node,)))
    for index in range(random.randint(2, 4)):
        workloads += _residents(random, f"r{index}", free)
    for index in range(random.randint(0, 3)):
        workloads += _arrivals(random, f"n{index}")
    return Design(f"s{seed}", tuple(groups), tuple(workloads), daemon_cpu)


def _group(random, name, least, most):
    size = random.randint(least, most)
    return Group(
        name,
        cpu=random.choice((4000, 4000, 8000)),
        size=size,
        minimum=random.randint(0, max(size - 1, 0)),
        maximum=size + random.choice((0, 2, 4, 4)),
        zone=random.choice(("a", name)),
    )


def _rules(random):
    spread = {"spread": random.choice((HOST, HOST, ZONE)), "honors_taints": random.random() < 0.3}
    return {
        **random.choice(({}, {}, spread, spread, {"apart": HOST})),
        "budget": random.choice((None, None, 1, 1, 2)),
        "tolerates_all": random.random() < 0.08,
        "skipped": random.random() < 0.08,
        "drain_order": random.choice((0, 0, 0, 1)),
    }


def _residents(random, name, free):
    """Placed by hand, so a spread may be skewed from the start, as in a cluster that has aged."""
    kind = random.choice(("service", "service", "service", "pair", "filler"))
    if kind == "filler":
        cpu, count = random.choice((1500, 2200, 3000)), random.randint(1, 2)
        rules = {"priority": random.choice(("normal", "normal", "expendable"))}
        rules |= {"slow_to_stop": random.random() < 0.6, "leaves": random.random() < 0.4}
    else:
        cpu, count = random.choice((200, 400, 400, 900, 1400)), random.randint(1, 5)
        rules = _rules(random)
    on = []
    for node in (random.sample(range(len(free)), len(free)) * count)[:count]:
        if free[node] >= cpu and not (rules.get("apart") and node in on):
            free[node] -= cpu
            on.append(node)
    found = [Workload(name, cpu, on=tuple(on), **rules)] if on else []
    if on and kind == "pair" and free[on[0]] >= 600:
        free[on[0]] -= 600
        budget = random.choice((None, 1))
        found.append(Workload(f"{name}-mate", 300, on=(on[0],) * 2, near=name, budget=budget))
    return found


def _arrivals(random, name):
    cpu = random.choice((500, 1000, 2000, 3000, 3700, 5000))
    one = Workload(name, cpu, arriving=1, wave=random.randint(1, 2), leaves=random.random() < 0.4)
    kind = random.choice(("service", "service", "urgent", "pair", "volume"))
    if kind == "urgent":
        return [replace(one, priority="high", arriving=random.randint(1, 2))]
    if kind == "pair":
        mate = replace(one, name=f"{name}-mate", cpu=random.choice((500, 2000)), near=name)
        return [replace(one, cpu=random.choice((1000, 3000, 3000))), mate]
    if kind == "volume":
        return [replace(one, slow_volume=True)]
    return [replace(one, arriving=random.randint(1, 4), **_rules(random))]
