"""Compiling the page's templates is most of what a page costs, so the tests do it once."""

import functools
from unittest import mock

import jinja2


def compiled_templates_in(folder):
    cache = jinja2.FileSystemBytecodeCache(str(folder))
    start = functools.partialmethod(jinja2.Environment.__init__, bytecode_cache=cache)
    return mock.patch.object(jinja2.Environment, "__init__", start)
