"""Finds the events of a replacement. Its scale-ups and removals are decisions of their own."""

from operator import attrgetter

from controller.audit.lookup import Lookup
from controller.model.event import Entry
from controller.model.events.removal import RemovalDecided
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import ScaleUpDecided
from store.query import LogQuery


def whole_story(lookup: Lookup, decision: int) -> list[Entry]:
    """A decision's events, and for a replacement those of its parts."""
    story = lookup.story(decision)
    if story and isinstance(plan := story[0].event, ReplacementDecided):
        story += [step for seq in _parts(lookup, decision, plan) for step in lookup.story(seq)]
    return sorted(story, key=attrgetter("seq"))


def replacement_behind(lookup: Lookup, part: Entry) -> Entry | None:
    """The replacement that a scale-up or removal belongs to."""
    match event := part.event:
        case ScaleUpDecided() if not event.pods:
            subject = event.subjects()[0]
        case RemovalDecided(victims=[victim]):
            subject = f"machine/{victim.machine}"
        case _:
            return None
    found = lookup.as_of(part).last(subject, ReplacementDecided)
    if found and isinstance(found.event, ReplacementDecided):
        return found if part.seq in _parts(lookup, found.seq, found.event) else None
    return None


def _parts(lookup: Lookup, seq: int, plan: ReplacementDecided) -> list[int]:
    # Its scale-ups are logged right after it.
    end = min(seq + len(plan.groups), lookup.position)
    launches = LogQuery(after=seq, through=end, types=[ScaleUpDecided.__name__])
    parts = [record.seq for record in lookup.log.query(launches)]
    for victim in plan.victims:
        later = lookup.newest(
            f"machine/{victim.machine}", RemovalDecided, ReplacementDecided, after=seq
        )
        # If it was undone, the node may have gone since for another reason.
        match [*later][-1:]:
            case [Entry(event=RemovalDecided(victims=[chosen])) as removal]:
                parts += [removal.seq] if chosen.motive == plan.motive else []
    return parts
