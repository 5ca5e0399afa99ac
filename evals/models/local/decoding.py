"""Generating for a batch that shrinks, so that one long reply does not keep every row at work."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import Field

from evals.core.settings import Settings
from evals.models.answers import Choice
from evals.models.local.batching import cache_name

_Stop = Annotated[str, Field(min_length=1)]


class Generation(Settings):
    """The request parameters that a local model takes."""

    max_tokens: int = Field(512, ge=1)
    temperature: float = Field(0, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=0)
    repetition_penalty: float | None = Field(None, gt=0)
    stop: _Stop | list[_Stop] = Field(default_factory=list)
    seed: int | None = Field(None, ge=0, lt=2**63)
    #: One reply comes back, and the caller asks again for the rest.
    n: int = Field(1, ge=1, exclude=True)


def decode(
    tokenizer: Any,
    model: Any,
    prompts: list[list[int]],
    params: Generation,
    room: int,
    is_abandoned: Callable[[], bool],
) -> Iterator[tuple[int, Choice, int]]:
    """Each prompt's index, reply and count of tokens, as soon as that reply ends."""
    import torch

    configured = model.generation_config.eos_token_id
    configured = configured if isinstance(configured, list) else [configured]
    ends = [token for token in (tokenizer.eos_token_id, *configured) if token is not None]
    stops = [params.stop] if isinstance(params.stop, str) else params.stop
    width = max(map(len, prompts))

    def ending(tokens: list[int]) -> tuple[Choice, int] | None:
        count = len(tokens) - (tokens[-1] in ends)
        if count == len(tokens) < room and not stops:
            return None
        text = whole = tokenizer.decode(tokens[:count], skip_special_tokens=True)
        for stop in stops:
            text = text.partition(stop)[0]
        if count < len(tokens) or text != whole:
            return Choice(text, "stop"), count
        return (Choice(text, "length"), count) if count == room else None

    def pause(ids: Any, scores: Any, **_: Any) -> Any:
        is_due = is_abandoned() or any(map(ending, ids[:, width:].tolist()))
        return torch.full_like(ids[:, 0], is_due, dtype=torch.bool)

    # Padded with the row's own first token: a repetition penalty does not heed the mask.
    ids = torch.tensor([p[:1] * (width - len(p)) + p for p in prompts], device=model.device)
    starts = torch.tensor([[width - len(p)] for p in prompts], device=model.device)
    sampling = {"temperature", "top_p", "top_k"} if params.temperature else set()
    if params.seed is not None:
        torch.manual_seed(params.seed)
    rows, cache = list(range(len(prompts))), None
    while not is_abandoned():
        output = model.generate(
            input_ids=ids,
            attention_mask=(torch.arange(ids.shape[1], device=model.device) >= starts[rows]).long(),
            cache_implementation=None,
            max_new_tokens=width + room - ids.shape[1],
            do_sample=bool(params.temperature),
            num_beams=1,
            eos_token_id=ends,
            pad_token_id=ends[0],
            stopping_criteria=[pause],
            return_dict_in_generate=True,
            **{cache_name(model): cache},
            **params.model_dump(include=sampling | {"repetition_penalty"}, exclude_none=True),
        )
        endings = list(map(ending, output.sequences[:, width:].tolist()))
        yield from ((row, *end) for row, end in zip(rows, endings, strict=True) if end)
        if not (going := [place for place, end in enumerate(endings) if not end]):
            return
        rows, ids, cache = (
            [rows[n] for n in going],
            output.sequences[going],
            getattr(output, cache_name(model)),
        )
        if cache is not None:
            cache.reorder_cache(torch.tensor(going))
