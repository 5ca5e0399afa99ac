"""Where a log goes besides the run's folder: a receiver, and `record_path`."""

from pathlib import Path

from evals.core import InputError, excerpt
from evals.core.spec import RunSpec
from evals.record.forward import Bookmark, Forwarder
from evals.store.events import read_log
from evals.store.folder import LOG_FILE
from evals.store.prompts import with_whole_prompts
from evals.util import jsonio, redaction
from evals.util.classes import construct, load_class

BOOKMARK_FILE = "delivered.json"


def forwarder_for(spec: RunSpec, folder: Path) -> Forwarder | None:
    args = redaction.reveal(dict(spec.recorder.model_extra or {}))
    if spec.recorder.class_ is None:
        for key in args:
            raise InputError(
                f"recorder={spec.recorder.name} takes no recorder.{key}. Try recorder=http or sql."
            )
        return None
    receiver = construct(load_class(spec.recorder.class_), args, "recorder")
    if not callable(getattr(receiver, "send", None)):
        raise InputError(f"The recorder {spec.recorder.class_} needs a method send(spec, events).")
    if getattr(receiver, "replaces_run", False):
        return Forwarder(receiver, folder / LOG_FILE)
    url = (spec.recorder.model_extra or {}).get("url")
    bookmark = Bookmark(folder / BOOKMARK_FILE, jsonio.digest([spec.recorder.class_, url]))
    return Forwarder(receiver, folder / LOG_FILE, bookmark)


def copy_log(spec: RunSpec, folder: Path) -> str | None:
    """Returns what went wrong, if anything did."""
    if not spec.record_path:
        return None
    import fsspec

    target = redaction.reveal(spec.record_path)
    if target.endswith("/") or Path(target).is_dir():
        target = f"{target.rstrip('/')}/{spec.run_id}.jsonl"
    if Path(target).expanduser().resolve() == (folder / LOG_FILE).resolve():
        return None
    try:
        with fsspec.open(target, "wb", expand=False) as copy:
            for line in with_whole_prompts(line for *_, line in read_log(folder / LOG_FILE)):
                copy.write(f"{jsonio.dumps(line)}\n".encode())
    except Exception as error:
        cause = excerpt(redaction.scrub(str(error)))
        return f"Could not copy the log to {redaction.scrub(target)}: {cause}"
    return None
