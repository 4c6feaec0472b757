"""An event loop that knows which process each task belongs to, and can stop one anywhere."""

import asyncio
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context

from controller.simulation.virtual_time import VirtualLoop

_PROCESS = ContextVar("process", default=None)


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


class ProcessLoop(VirtualLoop):
    def create_task(self, coro, **options):
        task = super().create_task(coro, **options)
        if process := _PROCESS.get():
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
        return task

    def call_soon(self, callback, *args, context=None):
        process = context.get(_PROCESS) if context else None
        if process is None or process.admits(callback, args, context):
            return super().call_soon(callback, *args, context=context)
        return None
