"""Telling the name of a file from a text, so that a name is never sent in its place."""

import os
import re

FILE_URL = "file://"

_ENDING = r"\.(txt|md|json|j2|jinja2?|prompt|tmpl|ya?ml)"
_NAME = re.compile(
    # A sentence that ends in a file's name starts with a capital.
    rf"{FILE_URL}.*|[A-Z]:\\.*|(\S+|(?-i:[a-z])\S*( \S+){{1,2}}){_ENDING}"
    # No sentence is one word that has a slash, an underscore or an ending. /no_think is a switch.
    r"|(?!/\w+$)(?a:[\w.~:@-]*([/\\_][\w.~:@/\\-]*|\.[A-Za-z]\w*))",
    re.IGNORECASE,
)


def names_a_file(text: str) -> bool:
    if len(text := text.strip()) > 4096 or re.search(r"[{}\n]", text):
        return False
    folder, slash, _ = text.rpartition("/")
    return bool(_NAME.fullmatch(text) or (slash and os.path.isdir(folder)))  # noqa: PTH112
