#!/usr/bin/env python3
"""A loopback server that answers chat requests with a prepared stream, as fast as it can or at a set pace.

usage: load_server.py TOKENS [GAP_SECONDS]

It prints its URL, and ends when its standard input closes. GET /seconds gives the time from the first answer to the
last since it was last asked.
"""

import asyncio
import json
import re
import resource
import sys
import time
from typing import cast

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def event(**members: object) -> bytes:
    """With the members that vLLM sends, so that there is as much to parse."""
    common = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", "created": 1700000000, "model": "m"}
    return chunk(json.dumps(common | members, separators=(",", ":")))


def token(finish_reason: str | None = None) -> bytes:
    return event(
        choices=[{"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": finish_reason}]
    )


class Service:
    def __init__(self, tokens: int, gap: float) -> None:
        usage = {"prompt_tokens": 16, "completion_tokens": tokens, "total_tokens": 16 + tokens}
        ending = token("length") + event(choices=[], usage=usage) + chunk("[DONE]") + b"0\r\n\r\n"
        self.pieces = [HEAD + token(), *[token()] * (tokens - 2), ending]
        self.whole = b"".join(self.pieces)
        self.gap = gap
        self.times: list[float] = []

    def answer(self, transport: asyncio.Transport) -> None:
        self.times[1:] = [time.perf_counter()]
        if self.gap:
            self.send_piece(transport, 0)
        else:
            transport.write(self.whole)

    def send_piece(self, transport: asyncio.Transport, index: int) -> None:
        transport.write(self.pieces[index])
        if index + 1 < len(self.pieces) and not transport.is_closing():
            asyncio.get_running_loop().call_later(self.gap, self.send_piece, transport, index + 1)

    def page(self, head: bytes) -> bytes:
        body = b'{"data": [{"id": "m"}]}'
        if head.startswith(b"GET /seconds"):
            body, self.times = b"%f" % (self.times[-1] - self.times[0]), []
        return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Connection(asyncio.Protocol):
    def __init__(self, service: Service) -> None:
        self.service = service
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, blank_line, body = self.received.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if not blank_line or (length and len(body) < int(length[1])):
            return
        self.received = b""
        if head.startswith(b"POST"):
            self.service.answer(self.transport)
        else:
            self.transport.write(self.service.page(head))


async def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service = Service(int(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 0)
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: Connection(service), "127.0.0.1", 0, backlog=8192) as server:
        print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await loop.run_in_executor(None, sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
