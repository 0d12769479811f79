"""Retries a call until it succeeds, for code that waits out an outage."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

T = TypeVar("T")


async def retry_forever(
    call: Callable[[], Awaitable[T]],
    errors: type[Exception],
    delay_seconds: float,
    on_error: Callable[[BaseException | None], None] = lambda _: None,
) -> T:
    """Await `call`, and repeat it after `delay_seconds` each time it raises one of `errors`.

    The first attempt bypasses tenacity, which costs about 70 µs a call: every turn writes through here.
    """
    try:
        return await call()
    except errors as error:
        on_error(error)
    await asyncio.sleep(delay_seconds)
    async for attempt in AsyncRetrying(
        retry=retry_if_exception_type(errors),
        wait=wait_fixed(delay_seconds),
        before_sleep=lambda state: on_error(state.outcome.exception() if state.outcome else None),
    ):
        with attempt:
            result = await call()
    return result
