"""Anthropic's Message Batches, as a `respond` for the test server."""

import json
import random
import re
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse

from tests.support.messages import claude, error
from tests.support.server import Request, Response, echo

ROUTE = "/v1/messages/batches"
_COUNTS = "processing", "succeeded", "errored", "canceled", "expired"


def is_creation(request):
    return request.path == ROUTE and bool(request.body)


class MessageBatches:
    """A batch is run when it is first asked about or listed, unless `holds` is set."""

    def __init__(self, respond=echo):
        self.respond, self.holds = respond, False
        #: By id: each batch, its requests and its results.
        self.batches, self.sent, self.results = {}, {}, {}
        self.live, self.counts = [], {}
        #: For each batch in turn, how many of its requests are run before it expires.
        self.expires_after = []
        self.results_host = "http://127.0.0.1:9"

    def __call__(self, request):
        if "anthropic-version" not in request.headers:
            return error(400, words="anthropic-version: header is required")
        url = urlsplit(request.path)
        match url.path.split("/")[3:]:
            case ["batches"] if request.body:
                return Response(self.create(request.body["requests"]))
            case ["batches"]:
                return self._list(dict(parse_qsl(url.query)))
            case ["batches", name]:
                return Response(self._advanced(name))
            case ["batches", name, "results"]:
                return Response("\n".join(map(json.dumps, self.results[name])).encode())
            case ["batches", name, "cancel"]:
                now = datetime.now(UTC).isoformat()
                self.batches[name] |= {"processing_status": "canceling", "cancel_initiated_at": now}
                return Response(self._checked(name))
        self.live.append(request)
        return claude(self.respond)(request)

    def create(self, requests):
        names = [each["custom_id"] for each in requests]
        assert 0 < len(set(names)) == len(names) <= 100_000
        assert all(re.fullmatch("[a-zA-Z0-9_-]{1,64}", name) for name in names)
        assert all(each.keys() == {"custom_id", "params"} for each in requests)
        name, now = f"msgbatch_{uuid.uuid4().hex}", datetime.now(UTC).isoformat()
        self.sent[name] = requests
        self.batches[name] = {
            "id": name,
            "type": "message_batch",
            "created_at": now,
            "expires_at": now,
            "processing_status": "in_progress",
            "request_counts": dict.fromkeys(_COUNTS, 0) | {"processing": len(requests)},
        }
        return self._checked(name)

    def _checked(self, name):
        MessageBatch.model_validate(self.batches[name])
        return self.batches[name]

    def _list(self, query):
        """At most two on each page, the newest first."""
        names = list(self.batches)[::-1]
        rest = names[names.index(query["after_id"]) + 1 :] if "after_id" in query else names
        page = [self._advanced(name) for name in rest[: min(2, int(query.get("limit", 20)))]]
        return Response({"data": page, "has_more": len(rest) > len(page)})

    def _advanced(self, name):
        status = self.batches[name]["processing_status"]
        if status == "canceling":
            self._end(name, 2, "canceled")
        elif status == "in_progress" and not self.holds:
            self._end(name, self.expires_after.pop(0) if self.expires_after else None, "expired")
        return self._checked(name)

    def _end(self, name, count, otherwise):
        results = [self._result(each["params"]) for each in self.sent[name][:count]]
        results += [{"type": otherwise}] * (len(self.sent[name]) - len(results))
        lines = [
            {"custom_id": each["custom_id"], "result": result}
            for each, result in zip(self.sent[name], results, strict=True)
        ]
        for line in lines:
            MessageBatchIndividualResponse.model_validate(line)
        self.results[name] = random.sample(lines, len(lines))
        self.batches[name] |= {
            "processing_status": "ended",
            "request_counts": {kind: sum(r["type"] == kind for r in results) for kind in _COUNTS},
            "results_url": f"{self.results_host}{ROUTE}/{name}/results",
        }

    def _result(self, params):
        request = Request("/v1/messages", {}, params)
        request.seen = self.counts.get(request.text, 0)
        self.counts[request.text] = request.seen + 1
        response = claude(self.respond)(request)
        if response.status == 200:
            return {"type": "succeeded", "message": response.body}
        return {"type": "errored", "error": response.body}

    @property
    def sizes(self):
        return list(map(len, self.sent.values()))
