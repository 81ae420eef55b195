"""Lets a test use an object of an SDK's `aio` package as it would the blocking one."""

import asyncio
import inspect
from threading import Thread

LOOP = asyncio.new_event_loop()
Thread(target=LOOP.run_forever, daemon=True).start()


class Blocking:
    """Its methods block, and take plain functions as the callbacks named `on_...`."""

    def __init__(self, inner):
        self.inner = inner

    @classmethod
    def wrap(cls, value):
        is_aio = "aio." in type(value).__module__ or hasattr(value, "__aiter__")
        return cls(value) if is_aio or inspect.isroutine(value) else value

    def __getattr__(self, name):
        return self.wrap(getattr(self.inner, name))

    def __call__(self, *args, **options):
        def unwrap(value, name=""):
            async def callback(*args):
                await asyncio.to_thread(value, *map(self.wrap, args))

            if name.startswith("on_") and not inspect.iscoroutinefunction(value):
                return callback
            return value.inner if isinstance(value, Blocking) else value

        async def call():
            named = {name: unwrap(value, name) for name, value in options.items()}
            outcome = self.inner(*map(unwrap, args), **named)
            return await outcome if inspect.isawaitable(outcome) else outcome

        return self.wrap(asyncio.run_coroutine_threadsafe(call(), LOOP).result())

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *problem):
        return self.__aexit__(*problem)

    def __iter__(self):
        items = self.__aiter__()
        while True:
            try:
                yield items.__anext__()
            except StopAsyncIteration:
                return
