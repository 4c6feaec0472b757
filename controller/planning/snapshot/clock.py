"""The planner's view of time."""

from datetime import datetime


class PassClock:
    """Every comparison with a deadline goes through here, so the loop knows when to wake."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.next_deadline: datetime | None = None

    def has_passed(self, deadline: datetime) -> bool:
        if deadline <= self.now:
            return True
        if self.next_deadline is None or deadline < self.next_deadline:
            self.next_deadline = deadline
        return False
