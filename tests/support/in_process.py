"""Commands carried out in the test's own process, which takes a fraction of a fork's time.

A test reads the result as it reads any command's.
"""

import contextlib
import importlib
import io
import linecache
import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from evals.cli import main, terminal
from evals.models.apis import sender, transport
from evals.store import masking
from evals.util import fingerprint, redaction
from tests.support.composing import composing_quickly
from tests.support.loopback import only_loopback
from tests.support.templates import compiled_templates_in
from tests.support.workspace import Workspace, words_of


def _forget_modules_in(folder, known):
    for name in sys.modules.keys() - known:
        if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
            del sys.modules[name]


@contextlib.contextmanager
def contained_in(folder):
    """The code inside works there, reaches only loopback, and leaves nothing in this process."""
    with (
        only_loopback(),
        contextlib.chdir(folder),
        mock.patch.dict(os.environ),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.multiple(redaction, _known=frozenset(), _variables=-1),
        mock.patch.multiple(masking, _secrets={}, _no_words=set()),
        mock.patch.object(fingerprint, "_first_seen", {}),
        mock.patch.object(transport, "_sessions", {}),
    ):
        known = set(sys.modules)
        # An earlier command may have read files that the test has changed since.
        importlib.invalidate_caches()
        linecache.clearcache()
        try:
            yield
        finally:
            transport._close_sessions()
            _forget_modules_in(folder, known)


def _needs_a_process(words):
    """These need all of Hydra, start workers, or change the logging for good."""
    starts = "hydra", "--hydra", "--cfg", "--info", "--debug", "--log"
    return any(word.startswith(starts) for word in words)


def _carry_out(words, out, err):
    """All of `evals WORDS` but what it does to its process, such as to its signals and streams."""
    streams = {"stdin": _Stream(), "stdout": out, "__stdout__": out, "stderr": err}
    with (
        mock.patch.multiple(sys, argv=["evals", *words], **streams),
        mock.patch.multiple(main, _set_up_process=_nothing, gc=SimpleNamespace(freeze=_nothing)),
        mock.patch.multiple(terminal, outlive=_nothing, keep_stdout=_nothing),
        mock.patch.multiple(terminal.logger, handlers=[terminal._Handler()], propagate=False),
        composing_quickly(),
        mock.patch.object(sender, "_LONGEST_BACKOFF", 0.01),
        pytest.raises(SystemExit) as ended,
    ):
        main.main()
    return ended.value.code or 0


class _Stream(io.TextIOWrapper):
    def __init__(self):
        super().__init__(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)

    def text(self):
        return self.buffer.getvalue().decode("utf-8", "replace")


def _nothing():
    pass


class InProcess(Workspace):
    """It hardly pauses before a retry. What takes options, or is only started, is still forked."""

    def __call__(self, line="", code=0, **options):
        if options or _needs_a_process(words := words_of(line)):
            return super().__call__(line, code, **options)
        before, out, err = set(self.outputs()), _Stream(), _Stream()
        with contained_in(self.path), compiled_templates_in(self.shared):
            os.environ.clear()
            os.environ.update({k: v for k, v in self.env.items() if v is not None})
            found = _carry_out(words, out, err)
        return self.done(code, found, out.text(), err.text(), before)
