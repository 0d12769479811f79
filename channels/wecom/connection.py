"""One WebSocket to WeCom. It carries calls, their results, and what users send, all as JSON frames."""

import asyncio
import contextlib
import json
import logging
import secrets
from collections.abc import Callable
from typing import Any

import aiohttp

from channels.errors import ChannelError, PermanentError, RateLimitError, ReplyTargetError, TransientError

Json = dict[str, Any]
log = logging.getLogger(__name__)

PING_INTERVAL_SECONDS = 30.0  # seconds
PING_TIMEOUT_SECONDS = 60.0  # long enough for a ping that is queued behind a piece of a file
RESULT_TIMEOUT_SECONDS = 20.0
CLOSE_TIMEOUT_SECONDS = 1.0
RATE_LIMIT_WAIT_SECONDS = 10.0  # WeCom states no wait
EVICTED_WAIT_SECONDS = 300.0

_TOO_FAST = (45009, 45033, 846607)
_BUSY = (-1, 6000)
_UNSUBSCRIBED = 846609


class WeComEvictedError(RateLimitError):
    """To connect again at once would evict the other copy, which would then do the same."""

    def __init__(self) -> None:
        super().__init__(EVICTED_WAIT_SECONDS, everywhere=True)

    def __str__(self) -> str:
        return (
            "a second copy has connected with this WECOM_BOT_ID, and WeCom allows only one. Stop the other "
            f"copy, or give each its own bot. This one connects again after {self.seconds / 60:g} minutes"
        )


class WeComRefusedError(PermanentError):
    def __init__(self, code: int, words: str) -> None:
        super().__init__(f"WeCom refused it with code {code} ({words})")
        self.code = code


class WeComConnection:
    """Reads and pings from the moment it is made. `arrived` gets each callback, and `ended` the end."""

    def __init__(
        self,
        socket: aiohttp.ClientWebSocketResponse,
        arrived: Callable[[Json], None],
        ended: Callable[[], None],
    ) -> None:
        self.failure: ChannelError | None = None
        self._socket, self._arrived, self._ended = socket, arrived, ended
        self._awaited: dict[str, asyncio.Future[Json | None]] = {}
        self._tasks = (asyncio.create_task(self._read()), asyncio.create_task(self._keep_alive()))

    async def call(self, command: str, body: Json | None = None, seconds: float | None = None) -> Json:
        """Returns the body of the result."""
        req_id = f"{command}_{secrets.token_hex(12)}"
        try:
            return await self._exchange(command, req_id, body, seconds or RESULT_TIMEOUT_SECONDS)
        finally:
            self._awaited.pop(req_id, None)

    async def respond(self, command: str, req_id: str, body: Json) -> None:
        """All responses to a callback share its id, and so do their results: only one may be under way."""
        while earlier := self._awaited.get(req_id):
            if earlier.cancelled():  # its result may yet come, and would be taken for this one's
                raise ReplyTargetError("WeCom has not confirmed an earlier reply to that message")
            await asyncio.wait([earlier])
        try:
            await self._exchange(command, req_id, body, RESULT_TIMEOUT_SECONDS)
        except WeComRefusedError as error:
            raise ReplyTargetError(str(error)) from None

    async def close(self) -> None:
        self._end(TransientError("the connection to WeCom was closed"))
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                await self._socket.close()

    async def _exchange(self, command: str, req_id: str, body: Json | None, seconds: float) -> Json:
        if self.failure:
            raise TransientError(str(self.failure))
        frame = {"cmd": command, "headers": {"req_id": req_id}, **({"body": body} if body else {})}
        data = json.dumps(frame, ensure_ascii=False).encode(errors="replace")
        awaited = self._awaited[req_id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(seconds):
                await self._socket.send_frame(data, aiohttp.WSMsgType.TEXT)
                result = await awaited
        except TimeoutError:
            raise TransientError("WeCom did not answer in time", uncertain=True) from None
        except (aiohttp.ClientError, OSError):
            self._end(TransientError("the connection to WeCom broke"))
            result = None
        finally:
            awaited.cancel()
        if result is None:
            raise TransientError(str(self.failure), uncertain=True)
        if result["errcode"]:
            raise self._classify(result["errcode"], str(result.get("errmsg")))
        return result["body"] if isinstance(result.get("body"), dict) else {}

    def _classify(self, code: int, words: str) -> ChannelError:
        if code in _TOO_FAST:
            return RateLimitError(RATE_LIMIT_WAIT_SECONDS)
        if code in _BUSY:
            return TransientError(f"WeCom is busy (code {code})")
        if code == _UNSUBSCRIBED:
            self._end(TransientError("WeCom has dropped the bot's subscription"))
            return TransientError(str(self.failure))
        return WeComRefusedError(
            code, words.partition(", hint")[0][:200]
        )  # the rest names this host's address

    async def _read(self) -> None:
        """Waits for nothing but the next frame: any result that it waited for could come only through it."""
        try:
            async for message in self._socket:
                if message.type is aiohttp.WSMsgType.ERROR:
                    break
                try:
                    self._take(json.loads(message.data))
                except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
                    log.warning("Skipped a frame from WeCom that could not be read")
        except (aiohttp.ClientError, OSError):
            pass  # in answering a ping of the server's
        finally:
            self._end(TransientError("the connection to WeCom broke"))

    def _take(self, frame: Json) -> None:
        if not frame.get("cmd"):
            result = {**frame, "errcode": int(frame["errcode"])}
            awaited = self._awaited.pop(frame["headers"]["req_id"], None)
            if awaited and not awaited.done():
                awaited.set_result(result)
        elif (frame["body"].get("event") or {}).get("eventtype") == "disconnected_event":
            self._end(WeComEvictedError())
        else:
            self._arrived(frame)

    async def _keep_alive(self) -> None:
        while not self.failure:
            await asyncio.sleep(PING_INTERVAL_SECONDS)
            try:
                await self.call("ping", seconds=PING_TIMEOUT_SECONDS)
            except ChannelError as error:
                if isinstance(error, TransientError) and error.uncertain:  # a refusal is still a sign of life
                    self._end(TransientError("WeCom has stopped answering heartbeats"))

    def _end(self, failure: ChannelError) -> None:
        self.failure = self.failure or failure
        while self._awaited:
            if not (awaited := self._awaited.popitem()[1]).done():
                awaited.set_result(None)
        self._ended()
