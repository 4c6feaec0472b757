"""What consolidation could save, if it were on and nothing held it back."""

from collections.abc import Mapping, Sequence

from controller.model.events.replacement import SavingsEstimated
from controller.model.money import total
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood

NOTABLE_SHARE = 0.01
"""Of the part's cost. A smaller change in the saving is not logged."""


def estimate(areas: Sequence[Neighbourhood], part: int, parts: int) -> SavingsEstimated:
    """Without the nodes that scale-down is about to remove anyway."""
    market = areas[0].market
    unneeded = market.snapshot.ledger.idleness.timers
    amounts, evictions = list[float](), 0
    for area in areas:
        for move in area.quick_moves:
            victims = [each for each in move.victims if each.name not in unneeded]
            amounts += (area.prices[each.name] for each in victims)
            amounts += (-market.sellers[each.name].price for each in move.launches)
            evictions += sum(len(each.pods) for each in victims)
    cost = total(price for area in areas for price in area.prices.values())
    saving = total(amounts) if sum(map(market.costs.in_units, amounts)) > len(amounts) else 0
    evictions = evictions if saving else 0
    return SavingsEstimated(part, parts, cost, saving, evictions, market.costs.assumed)


def is_news(found: SavingsEstimated, logged: Mapping[int, SavingsEstimated]) -> bool:
    if any(part >= found.parts for part in logged):
        return True
    if not (last := logged.get(found.part)) or not (last.saving and found.saving):
        return bool(found.saving or (last and last.saving))
    has_moved = abs(found.saving - last.saving) > NOTABLE_SHARE * found.cost
    return has_moved or found.assumed != last.assumed
