"""Runs a command against a model API that plays a script. Start it in a network namespace of its own.

    scripted_api.py SCRIPT.json TRANSCRIPT.json COMMAND...

The script maps a name to turns, and a turn is a list of {"name", "input"} tool calls. A conversation whose prompt
holds [[name]] gets those turns, and then "done". The transcript has each conversation as the model last saw it.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PORT = 8765
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

script: dict[str, list[list[Json]]] = json.loads(Path(sys.argv[1]).read_text())
transcript: dict[str, list[Json]] = {}


def calls_for(request: Json) -> list[Json]:
    history: list[Json] = request.get("messages") or request.get("input") or []
    is_model = [item.get("role") == "assistant" or item.get("type") == "function_call" for item in history]
    prompt = json.dumps(history[: is_model.index(True)] if any(is_model) else history)
    name = next((name for name in script if f"[[{name}]]" in prompt), None)
    if name is None or not request.get("tools"):
        return []
    transcript[name] = history
    turn = sum(is_model)
    return script[name][turn] if turn < len(script[name]) else []


def anthropic_events(request: Json) -> Iterator[Json]:
    calls, usage = calls_for(request), {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"model": request.get("model"), "usage": usage}}
    blocks: list[tuple[Json, Json]] = [
        (
            {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call["name"], "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call["input"])},
        )
        for call in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "done"})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def openai_events(request: Json) -> Iterator[Json]:
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    items: list[Json] = [
        {"type": "function_call", "call_id": uuid.uuid4().hex, "name": call["name"], "arguments": json.dumps(call["input"])}
        for call in calls_for(request)
    ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}]
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        dialect = {"/v1/messages": anthropic_events, "/v1/responses": openai_events}.get(self.path.split("?")[0])
        if dialect is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in dialect(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever, daemon=True).start()
status = subprocess.call(sys.argv[3:])
Path(sys.argv[2]).write_text(json.dumps(transcript))
sys.exit(status)
