"""A Hugging Face model in this process. Samples that wait at the same time form a batch."""

import contextlib
import functools
import importlib.util
import queue
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evals.core import Charge, Chat, Halt, InputError, JsonObject, Reply, excerpt, extra_needed
from evals.core.spec import ModelSpec, validated
from evals.models.backends.answers import reply_of
from evals.models.backends.decoding import Generation, decode
from evals.models.backends.faults import Fault
from evals.models.backends.language import LanguageBackend
from evals.prompt.base import content_text

_GATHER_SECONDS = 0.02
_THINK = "<think>"


@dataclass
class _Waiting:
    """A request that waits for its batch."""

    messages: Chat
    params: Generation
    reply: Future[Reply] = field(default_factory=Future)
    ids: list[int] = field(default_factory=list)
    #: The most tokens that the limit and the context window leave for the reply.
    room: int = 0
    #: The chat template began a think block, so the reply starts inside one.
    opens_thought: bool = False


@functools.lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    if name.startswith((".", "/", "~")) and not Path(source).is_dir():
        raise InputError(f"Cannot load the model {name}: there is no such folder.")
    try:
        # Left unsaid, transformers would ask at the terminal whether to run a repository's code.
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template. Choose an instruction-tuned model.")
        # Half precision is slow on most CPUs.
        dtype = torch.float32 if device == "cpu" else "auto"
        model = transformers.AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, trust_remote_code=False
        )
        return tokenizer, model.to(device).eval()
    except Exception as error:  # each file format's reader has errors of its own
        raise InputError(f"Cannot load the model {name}: {excerpt(error, 300)}") from error


class LocalBackend(LanguageBackend):
    """Generates with transformers."""

    address = "this process"

    def __init__(self, spec: ModelSpec, section: str) -> None:
        super().__init__(spec, section)
        self._requests: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()
        self._generating = threading.Lock()
        self._stopped = self._abandoned = False

    def validate(self) -> None:
        given = {name: value for name, value in self._spec.params.items() if value is not None}
        validated(Generation, given, f"{self._section}.params")
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise extra_needed(f"model={self._spec.label}", "local")

    def connect(self) -> None:
        _load(self._spec.name)

    def width(self) -> int:
        return 2 * self._spec.batch_size

    def stop(self, abandon: bool) -> None:
        self._stopped, self._abandoned = True, abandon
        # The interpreter must not end while another thread is inside torch.
        if abandon and self._generating.acquire(timeout=1.5):
            self._generating.release()

    def _complete(self, body: JsonObject, charges: list[Charge]) -> Reply:
        params = {k: v for k, v in body.items() if k not in ("model", "messages")}
        if "tools" in params or any(_has_image(message) for message in body["messages"]):
            raise Halt("A model in this process takes no tools or images; use a server for it.")
        for name in params.keys() - Generation.model_fields.keys():
            raise Fault("unsupported_parameter", f"No parameter {name}.", "fail", param=name)
        request = _Waiting(body["messages"], validated(Generation, params))
        self._requests.put(request)
        # Whichever waiting sample gets the model generates for all the others too.
        while not request.reply.done():
            if self._generating.acquire(timeout=0.05):
                try:
                    self._serve_waiting(request)
                finally:
                    self._generating.release()
        try:
            return request.reply.result()
        except Fault as fault:
            charges += fault.charges()
            raise

    def _serve_waiting(self, own: _Waiting) -> None:
        if own.reply.done():
            return
        time.sleep(_GATHER_SECONDS if self._spec.batch_size > 1 else 0)
        waiting: list[_Waiting] = []
        with contextlib.suppress(queue.Empty):
            while len(waiting) < self._spec.batch_size:
                waiting.append(self._requests.get_nowait())
        failure = Halt("Stopped.")
        try:
            for batch in self._batches(waiting):
                if not self._stopped:
                    self._generate(batch)
        except Exception as error:
            failure = Halt(
                f"{self._spec.label} failed: {type(error).__name__}: {excerpt(error, 200)} "
                "If memory ran out, resume with a lower model.batch_size."
            )
        for request in waiting:
            if not request.reply.done():
                request.reply.set_exception(failure)

    def _batches(self, requests: list[_Waiting]) -> list[list[_Waiting]]:
        """Grouped so that no reply depends on which other requests were waiting."""
        batches: dict[object, list[_Waiting]] = {}
        for request in requests:
            try:
                _encode(request, *_load(self._spec.name))
            except Fault as fault:
                request.reply.set_exception(fault)
                continue
            params = request.params
            # The rows of a batch draw from one generator.
            alone = params.temperature and params.seed is not None
            key = id(request) if alone else (params.model_dump_json(), request.room)
            batches.setdefault(key, []).append(request)
        return list(batches.values())

    def _generate(self, batch: list[_Waiting]) -> None:
        tokenizer, model = _load(self._spec.name)
        started = time.monotonic()
        prompts = [request.ids for request in batch]
        replies = decode(
            tokenizer, model, prompts, batch[0].params, batch[0].room, lambda: self._abandoned
        )
        for row, choice, count in replies:
            request = batch[row]
            choice.text = _THINK * request.opens_thought + choice.text
            usage = {"prompt_tokens": len(request.ids), "completion_tokens": count}
            try:
                request.reply.set_result(reply_of([choice], usage, self._spec.name, started))
            except Fault as fault:
                request.reply.set_exception(fault)


def _encode(request: _Waiting, tokenizer: Any, model: Any) -> None:
    chat = [{**m, "content": content_text(m.get("content"))} for m in request.messages]
    try:
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        request.ids = tokenizer(text, add_special_tokens=False)["input_ids"]
    except Exception as error:  # a chat template may raise anything
        raise Fault("bad_request", f"The chat template refused it: {error}", "fail") from error
    window = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 10**9
    request.room = min(request.params.max_tokens, window - len(request.ids))
    request.opens_thought = text.rstrip().endswith(_THINK)
    if request.room < 1:
        raise Fault(
            "context_length", f"{len(request.ids)} tokens, for a window of {window}.", "fail"
        )


def _has_image(message: JsonObject) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(part.get("type") != "text" for part in content)
