"""What runs in a forked command. The fork server imports this, and so pays for imports once."""

import atexit
import functools
import gc
import importlib
import os
import pkgutil
import signal
import string
import sys

import omegaconf.base
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import grammar_parser

from evals.config.composer import Composer, plain_loader
from evals.core.settings import Settings
from evals.registry.library import Library
from tests.support.loopback import only_loopback_from_now_on
from tests.support.templates import compiled_templates_in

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
    evals.agents.tool_loop evals.agents.voting evals.cli.listing evals.cli.past_runs
    evals.elsuite.basic.exact evals.elsuite.basic.fuzzy_match evals.elsuite.basic.includes
    evals.elsuite.basic.json_match evals.elsuite.basic.json_validator evals.elsuite.basic.math
    evals.elsuite.basic.match_with_solvers evals.elsuite.basic.replies evals.elsuite.code
    evals.elsuite.basic.tool_call evals.elsuite.translate evals.models.batches.backend
    evals.environments.mcp encodings.unicode_escape tests.support.workspace
"""
gc.disable()  # Nothing that is imported is garbage.
for _name in PRELOADED.split():
    importlib.import_module(_name)


def _build_schemas(schema=Settings):
    """Each is otherwise built when a command first uses it."""
    for subclass in schema.__subclasses__():
        subclass.model_rebuild()
        _build_schemas(subclass)


def _warm_the_parsers():
    """They build their tables a character at a time, and a text always gives the same tree."""
    word = string.ascii_letters + string.digits + "_"
    grammar_parser.parse(f"{word}/${{oc.env:{word},${{{word}.b}}/c}}/${{now:%Y-%m-%d}}")
    lines = [f"{word}.a={word}./-:", f"+a/b='{word}'", "a=[1,0.5]", "a=true", "a=null", "a=b,c"]
    OverridesParser.create().parse_overrides(lines)
    omegaconf.base.parse = functools.cache(grammar_parser.parse)
    Composer(Library()).compose(["model=dummy", "eval=match", "eval.args.samples_jsonl=a.jsonl"])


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


Plugins.instance()
_build_schemas()
_warm_the_parsers()
_load_hydras_own_configs_ahead()
# A collection would copy every page of the parent.
gc.freeze()
gc.enable()


def run(entry_point, arguments, folder, environment, streams, shared):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, (path, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        stream = os.fdopen(number, "w" if number else "r", buffering=1, encoding="utf-8")
        setattr(sys, name, stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    only_loopback_from_now_on()
    compiled_templates_in(shared).start()
    sys.argv = ["evals", *arguments]
    try:
        pkgutil.resolve_name(entry_point)()
    finally:
        atexit._run_exitfuncs()
