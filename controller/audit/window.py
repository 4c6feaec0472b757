"""The stretch of time that a range of events stands for."""

from controller.audit.states import SeqRange
from controller.model.events.lifecycle import ViewSynced
from controller.state.state import State
from controller.status.lives import Interval
from store.query import LogQuery
from store.reader import LogReader


def covered_window(log: LogReader, span: SeqRange, before: State) -> Interval:
    """What was asked for, as far as the log covers it. `span` holds at least one event."""
    since, until = span.since, span.until
    # A new log starts where its view is complete, or the cluster would seem to appear.
    synced = LogQuery(through=span.through, types=[ViewSynced.__name__], limit=1)
    first = None if span.after else next(log.query(synced), None)
    ends = (first or log.get(span.after + 1), log.get(span.through))
    times = [record.time for record in ends if record]
    last_before = before.ledger.time
    start = since if since and last_before and last_before < since else times[0]
    return start, max(*times, min(until, log.head.time) if until and log.head.time else start)
