"""Stopping tasks that a task group owns."""

import asyncio
from typing import Any


async def stop(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel the tasks and wait until they have ended. What they raised goes to their group."""
    if running := [task for task in tasks if task and not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running)
