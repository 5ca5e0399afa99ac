import base64
import hashlib
import re
from pathlib import Path

from evals.core import excerpt

MAX_MEGABYTES = 50

_STORED = re.compile(r"images/([0-9a-f]{64})\.(png|jpeg|gif|webp)")
_INLINE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+={0,2}")


class Images:
    """The images of a page, each held once."""

    def __init__(self) -> None:
        self.urls: list[str] = []
        self._numbers: dict[str, int] = {}
        self._room = MAX_MEGABYTES * 2**20

    def add(self, reference: str, folder: Path) -> int | str:
        """The image's place in `urls`, or a sentence on why the page does not have it."""
        if reference in self._numbers:
            return self._numbers[reference]
        if stored := _STORED.fullmatch(reference):
            path = folder / reference
            content = path.read_bytes() if path.is_file() else b""
            # By its hash, so that a link in someone's folder cannot put another file in the page.
            if hashlib.sha256(content).hexdigest() != stored[1]:
                return f"Image missing from the run's folder, or changed: {reference}"
            url = f"data:image/{stored[2]};base64,{base64.b64encode(content).decode()}"
        elif _INLINE.fullmatch(reference):
            url = reference
        else:
            return f"Image not loaded: {excerpt(reference, 500)}"
        if len(url) > self._room:
            return f"Image left out, past {MAX_MEGABYTES} MB a page: {excerpt(reference, 80)}"
        self._room -= len(url)
        self._numbers[reference] = len(self.urls)
        self.urls.append(url)
        return self._numbers[reference]
