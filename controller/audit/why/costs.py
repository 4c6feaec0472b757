"""What a node or group costs, and what consolidation makes of it."""

from contextlib import suppress

from controller.audit.lookup import Lookup
from controller.audit.states import state_at
from controller.audit.story import with_remedy
from controller.audit.why.answer import Cost, WhyAnswer
from controller.model.money import basis, figure
from controller.model.prose import counted
from controller.model.reason import Reason
from controller.model.reasons.consolidation import WouldBeReplaced
from controller.model.reasons.faults import InternalError
from controller.model.reasons.replacement import InReplacement
from controller.status.cluster import ClusterStatus
from controller.status.costs import Savings, node_price, node_prospect, savings_of
from controller.status.groups import GroupStatus

MOST_NODES_WEIGHED = 200
"""To weigh a node takes every pod, and a second copy might not fit into the controller's pod."""


def explain_group_cost(answer: WhyAnswer, cluster: ClusterStatus, group: GroupStatus) -> None:
    if group.price is None:
        return
    answer.cost = cost = Cost(group.price, cluster.assumes_prices, cluster.savings)
    _say_price(cost, "Its next node")
    if (nodes := group.cost).priced:
        unpriced = f", without the {nodes.unpriced} that lack a price" if nodes.unpriced else ""
        cost.sentences.append(f"Its nodes now come to {figure(nodes.hourly)} an hour{unpriced}.")
    _say_savings(cost, is_on=group.consolidates)


def explain_node_cost(answer: WhyAnswer, lookup: Lookup, name: str, *, at_any_size: bool) -> None:
    # Retention, damage or an object that the planner fails on must not cost the rest of the answer.
    with suppress(Exception):
        state = lookup.group_state
        now = max(lookup.time, state.ledger.time or lookup.time)
        if (node := node_price(state, name, now)) is None:
            return
        answer.cost = cost = Cost(node.price, node.assumed, savings_of(state))
        _say_price(cost, "It")
        if answer.status != "kept" or isinstance(node.price, Reason):
            return
        if len(state.view.nodes) > MOST_NODES_WEIGHED and not at_any_size:
            cost.sentences.append("Add --weigh to learn whether a cheaper node could replace it.")
        else:
            whole = state_at(lookup.log, lookup.position)
            try:
                cost.prospect = node_prospect(whole, name, now)
            except Exception as error:
                cost.prospect = InternalError.of(error, "reporting")
            is_said = cost.prospect.gist() in [reason.gist() for reason in answer.reasons]
            if not (is_said or isinstance(cost.prospect, InReplacement)):
                cost.sentences.append(_prospect_text(cost.prospect))
        if not node.consolidates:
            _say_savings(cost, is_on=False)


def _prospect_text(prospect: Reason) -> str:
    if isinstance(prospect, InternalError):
        return f"It could not be weighed: {prospect.explain()}."
    if not isinstance(prospect, WouldBeReplaced):
        return f"Consolidation would keep it, because {with_remedy(prospect)}"
    lead = f"Consolidation could replace it: {prospect.motive.explain()}."
    return (
        f"{lead} What holds that back: {with_remedy(prospect.blocker)}"
        if prospect.blocker
        else lead
    )


def _say_price(cost: Cost, title: str) -> None:
    if isinstance(cost.price, Reason):
        cost.sentences.append(f"Its cost is unknown: {with_remedy(cost.price)}")
    else:
        cost.sentences.append(f"{title} costs {figure(cost.price)} an hour{basis(cost.assumed)}.")


def _say_savings(cost: Cost, *, is_on: bool) -> None:
    savings = cost.savings or Savings()
    if savings.hourly:
        who = "Consolidation" if is_on else "Turned on for every group, consolidation"
        # Unless the prices have come or gone since the estimate, this has been said.
        assumption = basis(savings.assumed and not cost.assumed)
        cost.sentences.append(
            f"{who} could save the cluster {figure(savings.hourly)} an hour{assumption}, "
            f"for {counted(savings.evictions, 'eviction')}."
        )
