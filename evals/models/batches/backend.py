"""A model whose requests go out in batches."""

import math

from evals.core import (
    TOKEN_LIMITS,
    Backend,
    BatchedBackend,
    Halt,
    InputError,
    Reply,
    Request,
)
from evals.core.model_spec import ModelSpec, section_of
from evals.engine.run_state import RunState
from evals.models.apis.backend import HttpBackend
from evals.models.batches.queue import Queue
from evals.models.faults import Fault
from evals.models.fitting import Fitted, is_about_the_limit
from evals.store.batches import BATCHES


class BatchBackend(HttpBackend, BatchedBackend):
    """Takes each reply from its batch. After `batch` is turned off, it asks for the rest live."""

    batches: Queue

    def __init__(self, spec: ModelSpec, role: str, run: RunState, key: str | None) -> None:
        super().__init__(spec, section_of(role), run.options, key)
        if spec.batch and spec.stream:
            raise InputError(
                f"Batch requests cannot be streamed. Remove either {self._section}.stream or "
                f"{self._section}.batch."
            )
        if spec.batch and spec.cloud:
            raise InputError(
                f"The batches of {spec.provider} are not supported. Drop {self._section}.batch."
            )
        if file := run.log.file:
            queue = Queue(spec, role, self._sender, file.path.parent / BATCHES)
            self.batches = run.rounds.queues.setdefault((role, spec.name), queue)  # type: ignore[assignment]
        elif run.options.part.stage not in ("validate", "preview"):
            raise InputError(
                f"{self._section}.batch needs a run folder in which to track its batches, and "
                "this run writes no files."
            )

    def for_scoring(self) -> Backend:
        raise InputError(f"Log-likelihoods do not go in batches. Drop {self._section}.batch.")

    def enqueue(self, request: Request, ticket: str, cap: int | None) -> None:
        sent = self.fitter.fitted(request)
        if cap and (each := max(1, cap // sent.params.get("n", 1))) < sent.limit:
            sent = Fitted(sent.api, {**sent.params, sent.limit_name or sent.api.limit_field: each})
        self.batches.add(ticket, sent.api.name, self._whole_body(request, sent), sent.params)

    def collect(self, request: Request, ticket: str) -> Reply | None:
        queue = self.batches
        answer, attempt = queue.take(ticket)
        record, batch = answer.record, {"batch": answer.record.id}
        api = self.fitter.apis[record.api or self._spec.api]
        sent = Fitted(api, record.params[record.tickets[ticket]])
        is_capped = sent.limit < self.fitter.fitted(request).limit
        try:
            reply = self._read(api, answer.reply(queue.folder), None)
            if is_capped and reply.was_cut:
                raise Fault("truncated", "The budget's cap cut the reply.", usage=reply.usage)
            reply = self._reviewed(reply, sent, request)
        except Fault as fault:
            request.charges[:] = [c._replace(data=c.data | batch) for c in fault.charges()]
            queue.note_failure(ticket, answer)
            try:
                fault.by_rules(self._spec.faults)
                if is_capped and (needed := self._needed_after(fault, sent, request)):
                    queue.needs[ticket] = needed
                elif not self.fitter.learn(fault, sent, request):
                    self._sender.give_up_if_due(fault, attempt)
            except Fault:
                return self._given_up(fault, sent, request)
            except Halt as halt:
                queue.refuse(halt)
            return None
        reply.details.update(batch, attempts=attempt)
        return reply

    def _needed_after(self, fault: Fault, sent: Fitted, request: Request) -> float:
        """How many tokens the next try is to be allowed, if the cap may be why this one failed."""
        if is_about_the_limit(fault, sent):
            return 4 * sent.limit * int(sent.params.get("n", 1))
        if fault.param in TOKEN_LIMITS and self.fitter.renames_limit(sent, request):
            return 1
        is_refused = fault.param in TOKEN_LIMITS or fault.kind in ("bad_request", "context_length")
        return math.inf if is_refused else 0
