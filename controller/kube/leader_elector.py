"""Leader election, on one Lease or on several together."""

from typing import Protocol


class LeaderElector(Protocol):
    """`Lease` and `MultiLease` implement it. See `Lease` for what each member does."""

    @property
    def seconds_left(self) -> float: ...

    @property
    def held(self) -> bool: ...

    @property
    def holder(self) -> str: ...

    @property
    def held_by_rival(self) -> bool: ...

    async def acquire(self) -> None: ...

    async def try_to_acquire(self) -> bool: ...

    async def keep(self) -> None: ...

    async def release(self) -> None: ...
