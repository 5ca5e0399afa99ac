"""A model whose requests go out in batches."""

from evals.core import (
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
from evals.models.fitting import Fitted
from evals.store.batches import BATCHES


class OpenAIBatchBackend(HttpBackend, BatchedBackend):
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

    def enqueue(self, request: Request, ticket: str) -> None:
        sent = self.fitter.fitted(request)
        self.batches.add(ticket, sent.api.name, self._whole_body(request, sent), sent.params)

    def collect(self, request: Request, ticket: str) -> Reply | None:
        queue = self.batches
        answer, attempt = queue.take(ticket)
        record, batch = answer.record, {"batch": answer.record.id}
        api = self.fitter.apis[record.api or self._spec.api]
        sent = Fitted(api, record.params[record.tickets[ticket]])
        try:
            reply = self._reviewed(self._read(api, answer.reply(queue.folder), None), sent, request)
        except Fault as fault:
            request.charges[:] = [c._replace(data=c.data | batch) for c in fault.charges()]
            queue.note_failure(ticket, answer)
            try:
                if not self.fitter.learn(fault.by_rules(self._spec.faults), sent, request):
                    self._sender.give_up_if_due(fault, attempt)
            except Fault:
                return self._given_up(fault, sent, request)
            except Halt as halt:
                queue.refuse(str(halt))
            return None
        reply.details.update(batch, attempts=attempt)
        return reply
