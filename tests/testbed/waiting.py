import asyncio
import inspect

# Only a failing test waits this long, so it can be generous towards a busy machine.
PATIENCE_SECONDS = 120


async def eventually(condition, what="", *, seconds=PATIENCE_SECONDS):
    """Calls `condition`, which may be async, until it returns something true, and returns that."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    pause = 0.01
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if loop.time() > deadline:
            raise AssertionError(f"Waited {seconds} s for {what or condition.__name__}")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)
