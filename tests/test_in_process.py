"""A run that a test makes in its own process is the command's run, and leaves nothing behind."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from evals.util import redaction
from tests.support.in_process import InProcess


@pytest.fixture
def here(tmp_path, server):
    (root := tmp_path / "here").mkdir()
    return InProcess(root, server)


@pytest.mark.parametrize(
    ("template", "more"),
    [
        ("match", "repeats=2 model.params.stop=[a,b] eval.args.system_prompt=Hush label=1.10"),
        ("classify", "modelgraded=fact judge.params.seed=1 judge=j solver=cot tolerate_errors=1"),
    ],
)
def test_it_has_the_commands_settings_requests_and_scores(evals, here, server, template, more):
    def seen(space):
        server.forget()
        run = space(f"{space.samples(2, template)} {more}", code=None).run
        text = (run.folder / "config.yaml").read_text("utf-8").replace(str(space.path.parent), "")
        settings = yaml.safe_load(text)
        del settings["run_id"], settings["provenance"]["created_at"]
        return settings, server.bodies, run.outcomes

    assert seen(here) == seen(evals)


def test_it_leaves_no_variable_folder_secret_or_module(here):
    def state():
        return dict(os.environ), Path.cwd(), list(sys.path), redaction.known()

    before = state()
    here.write(
        "leaky.py", "import os\nos.environ['LEFT'] = os.getcwd()\nanswer = lambda text: 'w0.'"
    )
    here.env["MY_API_KEY"] = "sk-only-for-this-run-0123456789"
    assert here(f"{here.samples(1)} model=python/leaky:answer").run.metrics["accuracy"] == 1
    assert (state(), "leaky" in sys.modules) == (before, False)
