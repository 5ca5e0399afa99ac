"""Where the runs are kept that ask some rows of a comparison again."""

from pathlib import Path

from evals.store.folder import LOG_FILE

#: In B's folder, so that they move with it.
DRAWS = "draws"


def draw_folders(run: Path) -> list[Path]:
    """A kill may have left a log with nothing in it."""
    logs = sorted(run.glob(f"{DRAWS}/*/{LOG_FILE}"))
    return [log.parent for log in logs if log.stat().st_size]
