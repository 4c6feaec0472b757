"""The right to act, which one Lease or several together can give."""

from typing import Protocol


class LeaderElector(Protocol):
    """`Lease` describes each member."""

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
