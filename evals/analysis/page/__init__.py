"""One self-contained HTML page for a run, a comparison or a sweep."""

import base64
import hashlib
import json
from functools import partial
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from evals import wording
from evals.analysis.comparing.advice import advise
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.versus import identical_pairs
from evals.analysis.formats import advice, overview, sentences, table
from evals.analysis.page import cautions, plots, settings
from evals.analysis.page.rows import browser_data
from evals.analysis.page.views import arrange, standings_of, summary
from evals.store import tally
from evals.util.quoting import printable
from evals.version import __version__

# They become one module, and each may use what those before it define.
_SCRIPTS = ("data.js", "address.js", "search.js", "rows.js", "browser.js")


def render_page(comparisons: ComparisonSet) -> str:
    views = arrange(comparisons)
    advised = advise(comparisons) if comparisons.system_pairs else None
    opening = [view.pair for view in views].index(advised.run_pair) if advised else 0
    standings = standings_of(comparisons)
    data = json.dumps(browser_data(views, opening), ensure_ascii=False, separators=(",", ":"))
    script = "\n".join(_asset(f"scripts/{name}") for name in _SCRIPTS)
    environment = new_environment(script)
    environment.globals |= {"plots": plots, "settings": settings, "str": str}
    environment.globals |= {"overview": overview, "sentences": sentences, "table": table}
    environment.globals |= {"comparisons": comparisons, "link": _link, "tally": tally}
    environment.globals["identical_pairs"] = identical_pairs
    environment.filters["choice"] = wording.choice
    environment.globals["in_words"] = partial(advice.sentence, comparisons)
    return environment.get_template("page.html").render(
        runs=comparisons.runs,
        views=views,
        summary=summary(comparisons, views),
        advice=advised,
        cautions=list(cautions.of_page(comparisons, views, opening, standings)),
        standings=standings,
        script=Markup(script),
        # With no "<" in it, no text can end the element that holds it.
        data=Markup(data.replace("<", "\\u003c")),
    )


def new_environment(script: str | None = None) -> jinja2.Environment:
    """It shows every value as text, and its `policy` lets a page run no script but this one."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "templates"),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, scripts = _asset("page.css"), _hash(script) if script else "'none'"
    environment.globals |= {"wording": wording, "version": __version__, "style": Markup(style)}
    environment.globals["policy"] = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {scripts}; base-uri 'none'; form-action 'none'"
    )
    return environment


def _link(**parts: object) -> str:
    """An address within the page, as scripts/address.js reads it."""
    return f"#{urlencode({key: printable(value) for key, value in parts.items()})}"


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _harmless(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(value)
