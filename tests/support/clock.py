"""An event loop whose clock jumps to the next timer, so that timed tests neither wait nor vary."""

import asyncio
import selectors


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        # Work on a thread takes no virtual time: the clock stands until it is back.
        if self._loop.busy_threads or timeout is None:
            return super().select(0 if timeout == 0 else None)
        events = super().select(0)
        if not events:
            self._loop.now += timeout
        return events


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        self.busy_threads = 0
        super().__init__(_JumpingSelector(self))

    def time(self):
        return self.now

    def run_in_executor(self, executor, func, *args):
        future = super().run_in_executor(executor, func, *args)
        self.busy_threads += 1
        future.add_done_callback(self._thread_done)
        return future

    def _thread_done(self, _):
        self.busy_threads -= 1


def run_virtual(coroutine):
    """Run a coroutine in virtual time, and fail if it leaves a task behind."""

    async def checked():
        result = await coroutine
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return result

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(checked())
