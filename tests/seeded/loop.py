"""An event loop that knows which process each task belongs to, and can stop one anywhere."""

import asyncio
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from heapq import heappop, heappush
from itertools import count

from controller.simulation.virtual_time import VirtualLoop

_PROCESS = ContextVar("process", default=None)

MOST_STEPS = 2_000_000
"""A run takes a hundredth of that. One that spins must fail, and not hang its sweep."""


class Process:
    """The tasks of one controller. A step is what a task does from one await to the next."""

    def __init__(self):
        self.tasks = {}
        self.context = copy_context()
        self.context.run(_PROCESS.set, self)
        self._steps_left = None
        self._is_held = None
        self._held = []

    def crash(self):
        """No task gets beyond the await that it has reached."""
        self._steps_left = None
        self._thaw()
        for task in list(self.tasks):
            task.cancel()

    def crash_after(self, steps):
        self._steps_left = steps

    @contextmanager
    def frozen(self, is_held=lambda task: True):
        """Timers run out as ever, but the tasks learn of it only afterwards."""
        self._is_held = is_held
        try:
            yield
        finally:
            self._thaw()

    def admits(self, callback, args, context):
        if self._steps_left is not None:
            self._steps_left -= 1
            if self._steps_left < 0:
                # Not from here: a task that is cancelled while it runs can take that for a timeout.
                self._steps_left, self._is_held = None, lambda task: True
                asyncio.get_running_loop().call_soon(self.crash, context=Context())
        task = getattr(callback, "__self__", None)
        if self._is_held and isinstance(task, asyncio.Task) and self._is_held(task):
            self._held.append((callback, args, context))
            return False
        return True

    def _thaw(self):
        held, self._held, self._is_held = self._held, [], None
        for callback, args, context in held:
            asyncio.get_running_loop().call_soon(callback, *args, context=context)


class _Call:
    """All of asyncio's handles that a simulation needs, at a third of their cost."""

    __slots__ = ("args", "callback", "context")

    def __init__(self, callback, args, context):
        self.callback, self.args, self.context = callback, args, context

    def cancel(self):
        self.callback = self.args = None


class ProcessLoop(VirtualLoop):
    """An error in a callback ends the run, where asyncio would only log it."""

    get_debug = staticmethod(bool)

    def __init__(self):
        super().__init__()
        self._timers = []
        self._numbers = count()

    def create_task(self, coro, **options):
        task = super().create_task(coro, **options)
        if process := _PROCESS.get():
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
        return task

    def call_soon(self, callback, *args, context=None):
        if context is None:
            context = copy_context()
        elif (process := context.get(_PROCESS)) and not process.admits(callback, args, context):
            return None
        self._ready.append(call := _Call(callback, args, context))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self._now + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        call = _Call(callback, args, copy_context() if context is None else context)
        heappush(self._timers, (when, next(self._numbers), call))
        return call

    def _run_once(self):
        ready, timers = self._ready, self._timers
        for _ in range(MOST_STEPS):
            if self._stopping:
                return
            if ready:
                call = ready.popleft()
            elif timers:
                when, _, call = heappop(timers)
                if call.callback and when > self._now:
                    self._now = when
            else:
                self.select(None)
            if call.callback:
                call.context.run(call.callback, *call.args)
        raise RuntimeError(f"The run has not ended after {MOST_STEPS:,} steps, at {self._now:g} s.")
