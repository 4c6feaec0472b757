"""The replacement that an object had a part in: its prices, and how far it got."""

from controller.audit.lookup import Lookup
from controller.audit.story import outcome_of, steps_of
from controller.audit.why.answer import LoggedReplacement, WhyAnswer
from controller.model.event import Entry
from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalAbandoned
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.prose import listed, moment

MOST_CITED = 12
_TURNS = (NodeArrived, PromiseBroken, ReplacementUndone, RemovalAbandoned, MachineRemoved)


def explain_replacement(answer: WhyAnswer, lookup: Lookup, entry: Entry | None) -> None:
    if entry is None or not isinstance(plan := entry.event, ReplacementDecided):
        return
    story = steps_of(lookup, entry.seq)
    outcome = outcome_of(story)
    if answer.replacement is None or answer.replacement.id < entry.seq:
        answer.replacement = LoggedReplacement(entry.seq, plan, outcome)
    arrived = [step.event.node for step in story if isinstance(step.event, NodeArrived)]
    old, groups = listed([victim.node for victim in plan.victims]), listed(plan.groups)
    if not plan.removals:
        what = f"probe {groups}"
    elif groups:
        what = f"replace {old} with {listed(arrived) or 'new nodes'} in {groups}"
    else:
        what = f"move the pods of {old} to other nodes"
    motive = plan.motive.explain()
    because = "" if any(motive in each for each in answer.paragraphs) else f", because {motive}"
    answer.say(
        f"Replacement #{entry.seq}, at {moment(entry.time)}, set out to {what}{because}.",
        f"Outcome: {outcome.rstrip('.')}.",
    )
    answer.cite([entry, *[step for step in story if isinstance(step.event, _TURNS)][-MOST_CITED:]])
