"""What a sandbox runs to grade code.

The other files here are sent as source, so they import nothing of ours and suit Python 3.8. Their
text is part of each request, so a rescore never replays an ending that other rules gave.
"""

import functools
from pathlib import Path


def sources(call: str, *files: str) -> list[tuple[str, str]]:
    """The parts of a program that loads these files, and then makes the call."""
    return [*((file, _text_of(file)) for file in files), ("call", call)]


@functools.cache
def _text_of(file: str) -> str:
    return Path(__file__).with_name(file).read_text("utf-8")
