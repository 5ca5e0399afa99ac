"""What runs in a forked command. The fork server imports this, and so pays for imports once."""

import atexit
import gc
import importlib
import ipaddress
import os
import pkgutil
import signal
import string
import sys

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import grammar_parser

from evals.config.composer import plain_loader
from evals.core.spec import RunSpec

PRELOADED = """
    evals.cli.closing evals.cli.legacy evals.cli.main evals.cli.progress evals.elsuite.basic.match
    evals.models.apis.transport genai_prices.data numpy scipy.special rich.table
    rich.console filelock httpcore2 anyio._backends._asyncio tenacity sacrebleu regex
    evals.elsuite.basic.numeric evals.elsuite.modelgraded.classify evals.elsuite.multiple_choice
    evals.models.batches.service openai.resources.batches openai.resources.files
    evals.analysis.page evals.cli.compare evals.cli.running evals.cli.saved_runs
    evals.cli.validate evals.elsuite.checks evals.elsuite.versus evals.runner.entry
    evals.completion_fns.openai evals.models.recorded evals.cli.example
    evals.models.applications.function evals.models.applications.url
"""
for _name in PRELOADED.split():
    importlib.import_module(_name)
# Each of these does its set-up on first use; the parsers build their tables a character at a time.
RunSpec.model_rebuild()
Plugins.instance()
_WORD = string.ascii_letters + string.digits + "_"
grammar_parser.parse(f"{_WORD}/${{oc.env:{_WORD},${{{_WORD}.b}}/c}}/${{now:%Y-%m-%d}}")
OverridesParser.create().parse_overrides([f"{_WORD}.a={_WORD}./-:", f"+a/b='{_WORD}'", "a=[1,0.5]"])


def _load_hydras_own_configs_ahead():
    """They never change, and are a quarter of a command's time. Each copy serves just once."""
    asked, spare = {}, {}

    def serving(load):
        def load_config(source, config_path):
            key = source.full_path(), config_path
            found = spare.pop(key, None) or load(source, config_path)
            asked[key] = load, source
            return found

        return load_config

    for kind in {type(source) for source in plain_loader().get_sources()}:
        kind.load_config = serving(kind.load_config)
    for _ in range(2):  # The interpreter specialises the code that it has run often.
        plain_loader().load_configuration(None, ["+a.b=1"], RunMode.RUN)
    spare |= {key: load(source, key[1]) for key, (load, source) in asked.items()}


_load_hydras_own_configs_ahead()
# A collection would copy every page of the parent.
gc.freeze()


def _stay_on_this_machine(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("localhost", None) and not ipaddress.ip_address(host).is_loopback:
        raise PermissionError(f"A test may not reach {host}.")


def run(entry_point, arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, (path, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        stream = os.fdopen(number, "w" if number else "r", buffering=1, encoding="utf-8")
        setattr(sys, name, stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(_stay_on_this_machine)
    sys.argv = ["evals", *arguments]
    try:
        pkgutil.resolve_name(entry_point)()
    finally:
        atexit._run_exitfuncs()
