"""Bounds on what the server takes in."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_vqa.limits import MAX_UPLOAD_BYTES

_TOO_LARGE = f"The request is too large. A photo may have up to {MAX_UPLOAD_BYTES // 2**20} MB."
_STALL_SECONDS = 30


class Guard:
    """Refuses a POST that is too large, or that would make the queue too long, unread."""

    def __init__(self, app: ASGIApp, largest_body: int, longest_queue: int = 32) -> None:
        self._app, self._largest_body, self._room = app, largest_body, longest_queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        if int(Headers(scope=scope).get("content-length", 0)) > self._largest_body:
            return await JSONResponse({"detail": _TOO_LARGE}, 413)(scope, receive, send)
        if not self._room:
            busy = JSONResponse(
                {"detail": "The server is busy. Ask again in a moment."}, 503, {"Retry-After": "1"}
            )
            return await busy(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            try:
                message = await asyncio.wait_for(receive(), _STALL_SECONDS)
            except TimeoutError:
                raise HTTPException(408, "The upload stalled. Send it again.") from None
            received += len(message.get("body", b""))
            if received > self._largest_body:  # A chunked body states no length.
                raise HTTPException(413, _TOO_LARGE)
            return message

        self._room -= 1
        try:
            await self._app(scope, counted, send)
        finally:
            self._room += 1
