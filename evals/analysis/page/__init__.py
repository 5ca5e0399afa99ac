"""One self-contained HTML page for a run, a comparison or a sweep."""

import base64
import hashlib
import json
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from evals.analysis import wording
from evals.analysis.comparing.suite import Suite
from evals.analysis.formats import opening, sentences
from evals.analysis.page import plots, settings
from evals.analysis.page.samples import browser_data
from evals.analysis.page.views import arrange, summary
from evals.util.terminal_text import printable
from evals.version import __version__


def render_page(suite: Suite) -> str:
    views = arrange(suite)
    data = json.dumps(browser_data(views), ensure_ascii=False, separators=(",", ":"))
    style, script = _asset("page.css"), _asset("page.js")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "plots": plots, "settings": settings}
    environment.globals |= {"opening": opening, "sentences": sentences, "suite": suite}
    return environment.get_template("page.html").render(
        runs=suite.runs,
        views=views,
        summary=summary(suite, views),
        not_run=suite.not_run,
        version=__version__,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}; base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        # With no "<" in it, no text can end the element that holds it.
        data=Markup(data.replace("<", "\\u003c")),
    )


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _harmless(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(value)
