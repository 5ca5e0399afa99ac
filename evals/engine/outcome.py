"""The event that ends a trial: its scores, or the kind of its error."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from typing import Any

from evals.core.errors import InputError, SampleError, excerpt
from evals.core.spec import CommonArgs
from evals.data.samples import find_key, missing_field, written
from evals.data.tables import column_key
from evals.prompt.base import content_text
from evals.record.base import Trial
from evals.store.events import OUTCOME, Line
from evals.store.tally import scores_and_facts
from evals.util import jsonio, redaction


def describe(sample: Any, args: CommonArgs, reply_field: str | None = None) -> dict[str, Any]:
    """What analysis needs to know of a sample, since it never reads the data files."""
    row = sample if isinstance(sample, Mapping) else getattr(sample, "__dict__", {})
    about: dict[str, Any] = {}
    for fact, name in ("cluster", args.cluster_by), ("group", args.group_by):
        if name is not None:
            key = name if name in row else find_key(dict(row), name)
            if key is None:
                raise InputError(f"eval.args.{fact}_by: {missing_field(dict(row), name)}")
            about[fact] = written(jsonio.plain(row[key]))
    if isinstance(row.get("id"), str | int) and row["id"] != "":
        about["id"] = str(row["id"])
    if question := row.get("input") if isinstance(row.get("input"), str | list) else None:
        last = question[-1] if isinstance(question, list) else question
        content = last.get("content") if isinstance(last, dict) else last
        ideal = row.get("ideal")
        ideals = [written(jsonio.plain(x)) for x in (ideal if isinstance(ideal, list) else [ideal])]
        about["question"] = excerpt(content_text(content), 300)
        about["question_hash"] = jsonio.digest([content, ideals])
    elif row:
        # A row that holds its reply is still the same question when only the reply differs.
        replies = "completion", column_key(reply_field or "")
        asked = {key: value for key, value in row.items() if column_key(str(key)) not in replies}
        about["question_hash"] = jsonio.digest(asked)
    return about


def scored(trial: Trial, about: Mapping[str, Any], returned: Any) -> list[Line]:
    held = trial.held or []
    scores, facts = scores_and_facts(held)
    if not scores and not facts and returned is not None:
        measures = returned if isinstance(returned, dict) else {"result": returned}
        scores, facts = scores_and_facts([{"type": "metrics", "data": measures}])
    if trial.truncated:
        facts["truncated"] = True
    return [*held, {"type": OUTCOME, "data": {"scores": scores, **facts, **about}}]


def errored(trial: Trial, about: Mapping[str, Any], error: BaseException) -> list[Line]:
    detail: dict[str, Any] = {"type": type(error).__name__}
    if isinstance(error, SampleError):
        kind, message = error.kind, str(error)
    else:
        kind, message = "exception", f"{type(error).__name__}: {error}"
    cause = error.__cause__ if kind == "exception" and isinstance(error, SampleError) else error
    if kind == "exception" and cause:
        detail["traceback"] = redaction.scrub("".join(traceback.format_exception(cause)))
    message = excerpt(redaction.scrub(message), 500)
    # Without its grades, no reader of the log can take the failure for an answer.
    ungraded = [event for event in trial.held or [] if event["type"] not in ("match", "metrics")]
    return [
        *ungraded,
        {"type": "error", "data": {"kind": kind, "message": message, **detail}},
        {"type": OUTCOME, "data": {"error": kind, "message": message, **about}},
    ]
