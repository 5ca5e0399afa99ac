"""Opening the run whose replies a rescore grades."""

from pathlib import Path

from evals.core import InputError
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.spec import RunSpec
from evals.engine.replay import TEMPLATE_DEFAULTS, SavedReplies
from evals.store.folder import LOG_FILE, is_run, read_spec


def saved_replies(spec: RunSpec) -> SavedReplies | None:
    if spec.provenance.rescore_of is None:
        return None
    folder = Path(spec.provenance.rescore_of)
    if not is_run(folder, spec.provenance.rescore_of_id):
        raise InputError(f"The run to rescore is not in {folder}, or has no {LOG_FILE}.")
    source = read_spec(folder)
    judges = (
        {"judge": (s.judge or s.model).model_dump(), "asked": s.eval.args.get("eval_kwargs") or {}}
        for s in (source, spec)
    )
    same_judge = all(map(HOW_IT_RAN.fullmatch, differences(*judges)))
    # Another template would have asked with other defaults, and may lack `sample_kwargs`.
    own_way = TEMPLATE_DEFAULTS.union(source.eval.args.get("sample_kwargs") or ())
    overlooked = own_way if source.eval.class_ != spec.eval.class_ else set()
    return SavedReplies(folder / LOG_FILE, with_judge=same_judge, overlooked=overlooked)
