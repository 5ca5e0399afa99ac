"""OpenAI's Batch API, as a `respond` for the test server."""

import email
import json
import random
import time
from urllib.parse import parse_qs, urlsplit

from openai.types import Batch

from tests.support.server import Request, Response, echo, reply


class Provider:
    """A batch is run when it is first asked about, unless `holds` is set."""

    def __init__(self, respond=echo):
        self.respond, self.holds = respond, False
        self.files, self.batches = {}, {}
        #: The lines of each batch that was created, and each request that was answered live.
        self.sent, self.live, self.counts = [], [], {}
        #: Each is given the batch and its lines, and may change how it ends. The first goes first.
        self.endings = []
        #: No batch ends until this many have been created.
        self.gathers = 0
        #: The other fields of each upload.
        self.forms = []

    def __call__(self, request):
        url = urlsplit(request.path)
        match url.path.split("/")[2:]:
            case ["files"]:
                return self._upload(request)
            case ["files", name, "content"]:
                return Response(self.files[name])
            case ["batches"] if request.body:
                return self._create(request.body)
            case ["batches"]:
                return self._list(parse_qs(url.query).get("after", [None])[0])
            case ["batches", name, "cancel"]:
                self._end(self.batches[name], lambda batch, lines: ("cancelled", lines[:2]))
                return Response(self.batches[name])
            case ["batches", name]:
                if self.batches[name]["status"] == "in_progress" and not self._is_held():
                    self._end(self.batches[name], self.endings and self.endings.pop(0))
                return Response(self.batches[name])
        self.live.append(request)
        return self.respond(request)

    def _is_held(self):
        return self.holds or len(self.sent) < self.gathers

    def _store(self, content):
        self.files[name := f"file-{random.getrandbits(64)}"] = content
        return name

    def _upload(self, request):
        head = f"content-type: {request.headers['content-type']}\n\n".encode()
        parts = email.message_from_bytes(head + request.body).get_payload()
        form = {
            p.get_param("name", header="content-disposition"): p.get_payload(decode=True)
            for p in parts
        }
        assert form["purpose"] == b"batch"
        self.forms.append(form)
        return Response({"id": self._store(form.pop("file"))})

    def _create(self, asked):
        lines = list(map(json.loads, self.files[asked["input_file_id"]].splitlines()))
        assert len({line["custom_id"] for line in lines}) == len(lines) <= 50_000
        assert {(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}
        assert len({line["body"]["model"] for line in lines}) == 1
        self.sent.append(lines)
        batch = asked | {
            "id": f"batch_{len(self.sent)}",
            "object": "batch",
            "status": "in_progress",
        }
        self.batches[batch["id"]] = batch = batch | {"created_at": int(time.time())}
        Batch.model_validate(batch)
        return Response(batch)

    def _list(self, after):
        """One on each page, the newest first."""
        names = list(self.batches)[::-1]
        rest = names[names.index(after) + 1 :] if after else names
        return Response(
            {"data": [self.batches[name] for name in rest[:1]], "has_more": bool(rest[1:])}
        )

    def _end(self, batch, ending):
        lines = list(map(json.loads, self.files[batch["input_file_id"]].splitlines()))
        status, run = ending(batch, lines) if ending else ("completed", lines)
        results = [self._result(line) for line in run]
        unrun = {"response": None, "error": {"code": f"batch_{status}", "message": "Not run."}}
        results += [unrun | {"custom_id": line["custom_id"]} for line in lines[len(run) :]]
        random.shuffle(results)
        for key, succeeded in ("output_file_id", True), ("error_file_id", False):
            own = [
                r for r in results if ((r["response"] or {}).get("status_code") == 200) == succeeded
            ]
            if own and status != "failed":
                batch[key] = self._store("\n".join(map(json.dumps, own)).encode())
        done = sum((r["response"] or {}).get("status_code") == 200 for r in results)
        counts = {"total": len(lines), "completed": done, "failed": len(lines) - done}
        batch |= {"status": status, "request_counts": counts}

    def _result(self, line):
        request = Request(line["url"], {}, line["body"])
        request.seen = self.counts.get(request.text, 0)
        self.counts[request.text] = request.seen + 1
        response = self.respond(request)
        response = reply(response) if isinstance(response, str) else response
        body = None if isinstance(response.body, bytes) else response.body
        answer = {"status_code": response.status or 500, "body": body}
        return {"custom_id": line["custom_id"], "response": answer, "error": None}

    @property
    def sizes(self):
        return list(map(len, self.sent))
