"""Serving together the requests that wait for a model at the same time."""

import asyncio
import contextlib
import functools
import importlib.util
import inspect
import queue
import threading
import time
from abc import abstractmethod
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from evals.core import Backend, Halt, Reply, excerpt, extra_needed
from evals.core.model_spec import ModelSpec
from evals.models.local.loading import load
from evals.models.local.weights import Weights
from evals.util.event_loop import in_thread, spawn

_GATHER_SECONDS = 0.02


@dataclass
class Queued:
    """A request that waits for its batch."""

    reply: Future[Reply] = field(default_factory=Future, kw_only=True)


W = TypeVar("W", bound=Queued)


def window_of(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 10**9


@functools.lru_cache(maxsize=2)
def cache_name(model: Any) -> str:
    """What this release of transformers calls the cache, in arguments and in results."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def tokens_of(text: str, tokenizer: Any) -> list[int]:
    """Of plain text: with the start token if the tokenizer adds one, and never with its end."""
    start = [tokenizer.bos_token_id]
    ids: list[int] = tokenizer(text, add_special_tokens=False)["input_ids"]
    adds_start = tokenizer("a")["input_ids"][:1] == start
    return (start if adds_start and ids[:1] != start else []) + ids


class BatchingBackend(Backend, Generic[W]):
    """One thread works the model, for as long as any request waits."""

    address = "this process"
    #: How many batches' worth of requests it takes at a time.
    batches_at_once = 1

    def _prepare(self, spec: ModelSpec, weights: Weights) -> None:
        self._spec, self.weights = spec, weights
        self._requests: queue.SimpleQueue[W] = queue.SimpleQueue()
        self._working = threading.Lock()
        self._stopped = self._abandoned = self._is_serving = False

    @abstractmethod
    def _batches(self, requests: list[W]) -> list[list[W]]: ...

    @abstractmethod
    def _serve(self, batch: list[W]) -> None:
        """Give each request its reply or its exception."""

    def validate(self) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise extra_needed(f"model={self._spec.label}", "local")
        if self.weights.args.adapter and not importlib.util.find_spec("peft"):
            raise extra_needed(f"The adapter {self.weights.args.adapter}", "local")

    def connect(self) -> None:
        load(self.weights)

    def width(self) -> int:
        return (self.batches_at_once + 1) * self._spec.batch_size

    def stop(self, abandon: bool) -> None:
        self._stopped, self._abandoned = True, abandon
        # The interpreter must not end while another thread is inside torch.
        if abandon and self._working.acquire(timeout=1.5):
            self._working.release()

    async def _reply_to(self, request: W) -> Reply:
        request.reply.set_running_or_notify_cancel()  # The thread may answer it after Ctrl-C.
        self._requests.put(request)
        if not self._is_serving:
            self._is_serving = True
            spawn(self._serve_all())
        return await asyncio.wrap_future(request.reply)

    async def _serve_all(self) -> None:
        while not self._requests.empty():
            await in_thread(self._serve_waiting)
        self._is_serving = False

    def _serve_waiting(self) -> None:
        time.sleep(_GATHER_SECONDS if self._spec.batch_size > 1 else 0)
        waiting: list[W] = []
        with contextlib.suppress(queue.Empty):
            while len(waiting) < self.batches_at_once * self._spec.batch_size:
                waiting.append(self._requests.get_nowait())
        failure = Halt("Stopped.")
        try:
            with self._working:
                for batch in () if self._stopped else self._batches(waiting):
                    if not self._stopped:
                        self._serve(batch)
        except Exception as error:
            failure = Halt(
                f"{self._spec.label} failed: {type(error).__name__}: {excerpt(error, 200)} "
                "If memory ran out, resume with a lower model.batch_size."
            )
        for request in waiting:
            if not request.reply.done():
                request.reply.set_exception(failure)
