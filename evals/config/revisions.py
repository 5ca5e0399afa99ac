"""What a resume and a rescore may change of a saved run."""

import re
from collections.abc import Iterable, Set
from pathlib import Path
from typing import Any

from evals.config.freeze import arg_names, load_eval
from evals.core import InputError
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.model_spec import ANY_MODEL, MODEL_SECTIONS
from evals.core.spec import PASSED_ROWS, CommonArgs, RunSpec
from evals.models.keys import has_moved

_SHAPE_THE_EPISODE = ("model", "solver", "environment", "user_model", "rivals", "repeats")
_SHAPE_THE_PROMPT = (
    "system_prompt",
    "prompt_template",
    "num_few_shot",
    "few_shot_jsonl",
    "few_shot_by",
    "text_role",
    "verbatim",
    "history",
    "max_user_turns",
    "task_description",
    "instructions",
    "max_tokens",
    "sample_kwargs",
)
#: Besides a check's own fields, and the arguments that say how data is read.
_OF_THE_TEST = (
    *("samples_jsonl", "dataset", "checks", "named_checks", "threshold", "scripts", "schema"),
    *("extract", "extract_match", "unwrap", "sandbox"),
    *("modelgraded_spec", "eval_kwargs", "exact_labels", "metaeval"),
)
_KEPT_UNLESS_GIVEN = (
    *("samples_jsonl", "dataset", "encoding", "fields", "cluster_by", "group_by"),
    *("columns", "records", "file_field", "ideal_extract", "ideal_separator"),
    *(
        "shuffle",
        "numbered_from",
        "closing",
        "scoring",
        "score_on",
        "sandbox",
        "n_samples",
        "multicomp_n",
    ),
)
# A server may move, and a limit may be raised: the samples that ran into it are asked again.
_MAY_ALSO_CHANGE = re.compile(
    rf"{ANY_MODEL}\.(base_url|headers\..*)|solver\.args\.(max_\w+|timeout)"
)


def in_this_checkout(saved: RunSpec) -> RunSpec:
    """For a rerun or a rescore: each path under the saved run's folder, as it is under this one.

    A baseline may have been made in another checkout, whose files are not the ones under test.
    """
    then, now = saved.provenance.folder, Path.cwd()
    if then is None or Path(then) == now:
        return saved

    def here(place: str) -> str:
        if not Path(place).is_relative_to(then):
            return place
        return str(own) if (own := now / Path(place).relative_to(then)).exists() else place

    provenance, registry = saved.provenance, saved.eval.registry
    data = [
        file if file.name == PASSED_ROWS else file.model_copy(update={"path": here(file.path)})
        for file in provenance.data
    ]
    section = saved.eval.model_copy(update={"registry": registry and here(registry)})
    moved = saved.model_copy(update={"eval": section, "registry": list(map(here, saved.registry))})
    return moved.with_provenance(data=data, config_dirs=list(map(here, provenance.config_dirs)))


def refuse_changed_results(before: RunSpec, after: RunSpec) -> None:
    changed = differences(before.model_dump(), after.model_dump())
    free = [key for key in changed if HOW_IT_RAN.fullmatch(key) or _MAY_ALSO_CHANGE.fullmatch(key)]
    for section in MODEL_SECTIONS:
        if (model := getattr(before, section)) and model.api == "http":
            free += [key for key in changed if re.match(rf"{section}\.args\.(url$|headers)", key)]
    # A run that has seen samples in no fixed order cannot begin to race.
    fixed = "shards", "allow_changed_data", *(["until"] if before.until is None else [])
    if keys := [key for key in changed if key not in free or key in fixed]:
        raise InputError(
            f"A resume cannot change {', '.join(keys[:4])}: the results would be a mixture. "
            "Use rerun= for a new run."
        )


def refuse_moved_key(saved: RunSpec, spec: RunSpec, typed: Set[str], *, asks_model: bool) -> None:
    """A saved address must not get the key of the server that the environment has moved on to."""
    if saved.provenance.keys is None:  # There it is only a doubt, which stops the first request.
        return
    judge = spec.judge or (spec.model if spec.modelgraded else None)
    models = [("judge" if spec.judge else "model", judge), ("embedder", spec.embedder)]
    if asks_model:
        rivals = (("rivals", rival) for rival in spec.rivals)
        models = [("model", spec.model), *models, ("user_model", spec.user_model), *rivals]
    for section, model in models:
        is_chosen = typed & {section, f"{section}.base_url", f"{section}.api_key_env"}
        if not (model and model.base_url) or is_chosen:
            continue
        if moved := has_moved(saved.provenance, model.base_url, model.api_key_env):
            key = "rivals=[...]" if section == "rivals" else f"{section}.base_url=ADDRESS"
            raise InputError(
                f"{moved} Choose the address with {key}, or restore the earlier values of those "
                "environment variables."
            )


def refuse_new_prompts(keys: Iterable[str]) -> None:
    for key in sorted(set(keys) - {"environment.args.programs"}):  # A check may need one more.
        section, arg = key.partition(".")[0], key.removeprefix("eval.args.").partition(".")[0]
        if section in _SHAPE_THE_EPISODE or arg in _SHAPE_THE_PROMPT:
            raise InputError(
                f"A rescore grades the saved replies, so it cannot change {key}. "
                "Use rerun= to ask the model again."
            )


def with_test_of(today: RunSpec, earlier: RunSpec, *, asks_again: bool) -> RunSpec:
    """The earlier system and its prompts, with today's rows and checks."""
    sections = ["model", "solver", "environment", "trace", "rivals"]
    sections += ["registry"] if asks_again else ["user_model", "repeats", "seed"]
    # What is not known to be a part of the test may be the very prompt that has changed.
    eval_class = load_eval(today.eval.class_)
    check = getattr(eval_class, "Check", None)
    of_test = {*_OF_THE_TEST, *CommonArgs.model_fields, *(check.model_fields if check else ())}
    of_test -= set(_SHAPE_THE_PROMPT)
    is_same_class = earlier.eval.class_ == today.eval.class_
    known = (
        (today.eval.args.keys() | earlier.eval.args.keys()) if is_same_class else today.eval.args
    )
    args = {k: v for k, v in today.eval.args.items() if k in of_test or not is_same_class}
    args |= {k: v for k, v in earlier.eval.args.items() if k in known and k not in of_test}
    own = {name: getattr(earlier, name) for name in (*sections, "run_id", "provenance", "label")}
    return today.model_copy(update=own | {"eval": today.eval.model_copy(update={"args": args})})


def keep_prompts(values: dict[str, Any], saved: RunSpec) -> None:
    """Another template grades the same data, asked in the same way."""
    section = values["eval"]
    args = section["args"] = section.get("args") or {}
    known = arg_names(load_eval(section.get("class") or section.get("_target_") or ""))
    if not args.get("samples_jsonl"):
        section |= {"name": saved.eval.name, "registry": saved.eval.registry}
    for name in known & saved.eval.args.keys():
        is_open = name in _KEPT_UNLESS_GIVEN and args.get(name) in (None, "", {})
        if name in _SHAPE_THE_PROMPT or is_open:
            args[name] = saved.eval.args[name]
