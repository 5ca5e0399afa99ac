"""A model server that costs as little CPU as it can, since it shares the machine with the client.

It answers "Say X" with X. Run as a program, it prints its port.
"""

import argparse
import asyncio
import json
import re
import time
import zlib

SLOW_DOWN = 429, b'{"error": {"message": "Slow down."}}'
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def usage_of(word):
    """One of four million, so that a client gains nothing by remembering what a usage cost.

    It depends only on the sample, so every tool gets the same, in whatever order it asks.
    """
    prompt, completion = divmod(zlib.crc32(word.encode()) % 4_000_000, 1000)
    return {
        "prompt_tokens": prompt + 1,
        "completion_tokens": completion + 1,
        "total_tokens": prompt + completion + 2,
    }


class Service:
    def __init__(self, options):
        self.options = options
        self.counts = {"requests": 0, "answered": 0, "connections": 0}
        self.first = self.last = self.filled = 0.0
        self.tokens = 0.0

    def allows(self, now):
        """A token bucket that holds a fifth of a second."""
        if not (rate := self.options.per_second):
            return True
        self.tokens = min(rate / 5, self.tokens + (now - self.filled) * rate)
        self.filled = now
        allowed = self.tokens >= 1
        self.tokens -= allowed
        return allowed

    def respond(self, head, body):
        if head.startswith(b"GET /counts"):
            return 200, json.dumps(self.counts | {"seconds": self.last - self.first}).encode()
        if head.startswith(b"GET"):
            return 200, b'{"object": "list", "data": [{"id": "gpt-4", "object": "model"}]}'
        self.counts["requests"] += 1
        self.last = time.monotonic()
        self.first = self.first or self.last
        if not self.allows(self.last):
            return SLOW_DOWN
        self.counts["answered"] += 1
        request = json.loads(body)
        word = request["messages"][-1]["content"].removeprefix("Say ")
        is_wrong = zlib.crc32(f"{request['model']} {word}".encode()) % 5 == 0
        message = {"role": "assistant", "content": "no" if is_wrong else word}
        reply = {
            "id": "reply",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": usage_of(word),
        }
        return 200, json.dumps(reply).encode()


class Connection(asyncio.Protocol):
    def __init__(self, service):
        self.service, self.received = service, b""

    def connection_made(self, transport):
        self.transport = transport
        self.service.counts["connections"] += 1

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not ended or len(body) < (int(length[1]) if length else 0):
            return
        self.received = b""
        response = self.service.respond(head, body)
        if latency := self.service.options.latency:
            asyncio.get_running_loop().call_later(latency, self.send, response)
        else:
            self.send(response)

    def send(self, response):
        if not self.transport.is_closing():
            head = b"HTTP/1.1 %d -\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
            self.transport.write(head % (response[0], len(response[1])) + response[1])


async def serve():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "latency", "per-second":
        parser.add_argument(f"--{name}", type=float, default=0)
    service = Service(parser.parse_args())
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(service), "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
