"""Runs made below the command line: no fork, and Hydra only once for each choice of groups.

That takes about a fifth of the time, and a test reads the result as it reads a command's.
"""

import contextlib
import copy
import importlib
import io
import linecache
import os
import sys
from unittest import mock

from evals.cli import closing, terminal
from evals.cli.progress import Progress
from evals.config import overrides as grammar
from evals.config.composer import Composer
from evals.config.invocation import MODES, VERSUS, Invocation
from evals.config.source import GROUPS
from evals.core import InputError
from evals.models.apis import sender, transport
from evals.runner.entry import execute
from evals.runner.result import BAD_INPUT
from evals.store import masking
from evals.util import fingerprint, redaction
from tests.support.loopback import only_loopback
from tests.support.workspace import Workspace, words_of

#: The settings for each choice of groups, and for the variables that the bundled configs read.
_COMPOSED = {}
_VARIABLES = "EVALS_THREADS", "AZURE_OPENAI_ENDPOINT"


def _is_plain(override):
    """Whether Hydra would do no more than put its value at its key."""
    line = override.input_line
    is_special = override.is_delete() or override.is_hydra_override() or override.package
    return not (is_special or isinstance(override.value(), dict) or "${" in line or "???" in line)


class _Composer(Composer):
    """Leaves to Hydra whatever is more than bundled groups and plain values."""

    def compose(self, overrides):
        parsed = grammar.parse(overrides)
        if any(each.path.exists() for each in self.library.folders) or not all(
            map(_is_plain, parsed)
        ):
            return super().compose(overrides)
        choices = tuple(each.input_line for each in parsed if each.key_or_group in GROUPS)
        if (key := (choices, *map(os.environ.get, _VARIABLES))) not in _COMPOSED:
            _COMPOSED[key] = super().compose(choices)
        values, hydra = copy.deepcopy(_COMPOSED[key][0]), _COMPOSED[key][1]
        for override in (each for each in parsed if each.key_or_group not in GROUPS):
            section, (*path, name) = values, override.key_or_group.split(".")
            for part in path:
                if not isinstance(section := section.setdefault(part, {}), dict):
                    return super().compose(overrides)
            section[name] = copy.deepcopy(override.value())
        return values, hydra


class QuickInvocation(Invocation):
    def composer(self, library, saved=None):
        is_bundled = not (saved or library.config_dirs)
        return _Composer(library) if is_bundled else super().composer(library, saved)


def _forget_modules_in(folder, known):
    for name in sys.modules.keys() - known:
        if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
            del sys.modules[name]


@contextlib.contextmanager
def as_a_new_process(space):
    """The code inside sees none of this process's secrets, and leaves nothing behind in it."""
    environment = {name: value for name, value in space.env.items() if value is not None}
    with (
        only_loopback(),
        contextlib.chdir(space.path),
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.multiple(redaction, _known=frozenset(), _variables=-1),
        mock.patch.multiple(masking, _secrets={}, _no_words=set()),
        mock.patch.object(fingerprint, "_first_seen", {}),
        mock.patch.object(transport, "_endpoints", {}),
        mock.patch.multiple(terminal.logger, handlers=[terminal._Handler()], propagate=False),
    ):
        known = set(sys.modules)
        importlib.invalidate_caches()
        linecache.clearcache()
        try:
            yield
        finally:
            transport._close_endpoints()
            _forget_modules_in(space.path, known)


def _starts_new_runs(words):
    keys = {word.partition("=")[0] for word in words}
    are_overrides = all(word == "-m" or ("=" in word and word[0] != "-") for word in words)
    return bool(words) and are_overrides and keys.isdisjoint((*MODES, VERSUS, "hydra/launcher"))


def _carry_out(words):
    try:
        invocation = QuickInvocation([word for word in words if word != "-m"], "-m" in words)
        finished = execute(invocation, Progress())
    except InputError as error:
        terminal.error(str(error))
        return BAD_INPUT
    closing.show(finished, as_json=False)
    return finished.exit_code


class InProcess(Workspace):
    """Makes new runs here, with almost no pause before a retry. The rest are still commands."""

    def __call__(self, line="", code=0, **options):
        if options or not _starts_new_runs(words := words_of(line)):
            return super().__call__(line, code, **options)
        before, out, err = set(self.outputs()), io.StringIO(), io.StringIO()
        with (
            as_a_new_process(self),
            mock.patch.object(sender, "_LONGEST_BACKOFF", 0.01),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            found = _carry_out(words)
        out, err = out.getvalue(), err.getvalue()
        assert "Traceback" not in err or code is None, err
        assert code in (None, found), f"exit code {found}\n{out}\n{err}"
        return self.done(found, out, err, before)
