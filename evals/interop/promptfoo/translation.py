"""A promptfoo config as settings of ours: an option for each model and prompt, and the rows."""

import os
from dataclasses import dataclass, field
from typing import Any

from evals.core import InputError, JsonObject, excerpt
from evals.interop.promptfoo.assertions import as_transform
from evals.interop.promptfoo.cases import (
    Test,
    combinations,
    filled_vars,
    loaded_vars,
    rendered_vars,
    tests_of,
)
from evals.interop.promptfoo.config import Config, unique_name
from evals.interop.promptfoo.entries import Entries
from evals.interop.promptfoo.javascript import as_output
from evals.interop.promptfoo.language_models import PARAMS
from evals.interop.promptfoo.messages import messages_in
from evals.interop.promptfoo.nunjucks import json_prompt, names_in, render, render_prompt
from evals.interop.promptfoo.prompts import Prompt, is_meant, prompts_of
from evals.interop.promptfoo.providers import Provider, model_settings, providers_in
from evals.interop.promptfoo.references import names_code
from evals.util import jsonio
from evals.util.jsonio import listed

_TASK = "evals.interop.promptfoo.task:PromptfooTask"
_READ = {
    *("description", "env", "prompts", "providers", "targets", "tests", "scenarios", "defaultTest"),
    *("evaluateOptions", "commandLineOptions", "$schema"),
    *("assertionTemplates", "definitions", "$defs"),  # These are there for a $ref.
}
_RED_TEAMING = "red teaming is not carried over. Keep it in a config of its own."
_REFUSED = {
    **dict.fromkeys(("redteam", "plugins", "strategies"), _RED_TEAMING),
    "extensions": "hooks are not carried over. Do their work before or after the command.",
    "nunjucksFilters": "a filter of your own is not carried over. Make the prompt in a function.",
    "tracing": "promptfoo's traces are not carried over.",
}
_LEFT_OUT = {
    "derivedMetrics": "they are not computed. `evals export` has each row's named scores.",
    "outputPath": "nothing is written there. Use `evals report` or `evals export`.",
    **dict.fromkeys(("sharing", "tags", "metadata"), "it is only for promptfoo's own pages."),
}
_TEST_KEYS = {
    *("description", "vars", "assert", "options", "metadata", "threshold", "providerOutput"),
    *("prompts", "providers"),
}
_TEST_OPTIONS = {
    *("prefix", "suffix", "transform", "postprocess", "transformVars", "provider", "rubricPrompt"),
    *("factuality", "disableVarExpansion", "disableDefaultAsserts", "runSerially"),
}
_REFUSED_IN_A_TEST = {"provider", "assertScoringFunction", "storeOutputAs", "repeat"}
_ONLY_SHOWN = {"showProgressBar", "progressBar", "table", "verbose", "share", "write", "watch"}
#: The graders that promptfoo falls back on, by the variable that has their key.
_DEFAULT_GRADERS = {
    "judge": {
        "OPENAI_API_KEY": "openai:gpt-5.5-2026-04-23",
        "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-4-6",
    },
    "embedder": {"OPENAI_API_KEY": "openai:embedding:text-embedding-3-large"},
}
_UNGRADED = (
    "a test with no assertion neither passes nor fails. To have a judge compare its replies, use "
    "`evals versus=[A,B] judge=MODEL`."
)
#: How many tests promptfoo runs at once. A user's own code or service may cope with no more.
_AT_ONCE = 4


@dataclass
class Translation:
    """What a folder for `--config-dir` needs."""

    #: The settings of every job, and by group and name those of each option.
    common: JsonObject
    options: dict[str, dict[str, JsonObject]] = field(default_factory=dict)
    #: For `judge` and `embedder`, the settings of that model.
    graders: dict[str, JsonObject] = field(default_factory=dict)
    rows: list[JsonObject] = field(default_factory=list)


class Translator:
    """`chosen` are the groups that the user has overridden, which need no translation."""

    def __init__(self, config: Config, chosen: set[str]) -> None:
        self._config, self._chosen, self._entries = config, chosen, Entries(config)
        self._providers: list[Provider] = []
        with config.at("providers"):
            given = config.values.get("providers") or config.values.get("targets")
            self._providers = list(providers_in(given, config))
            if not (self._providers or "model" in chosen):
                raise InputError("the config has none.")
        self._prompts = prompts_of(config)
        self._common: JsonObject = {}
        #: By its digest, each set of parameters that a test gives to its provider.
        self._test_params: dict[str, JsonObject] = {}

    def __call__(self) -> Translation:
        """Raises InputError with all that cannot be carried over."""
        config, values = self._config, self._config.values
        for key in values.keys() - _READ:
            if key in _REFUSED and values[key]:
                config.refusals.add(key, _REFUSED[key])
            else:
                config.notes.add(key, _LEFT_OUT.get(key, "it has no effect, here or in promptfoo."))
        run_options: JsonObject = {}
        with config.at("evaluateOptions"):
            run_options = (values.get("commandLineOptions") or {}) | (
                values.get("evaluateOptions") or {}
            )
        rows = [row for test in tests_of(config) for row in self._rows(test, run_options)]
        self._review(rows)
        found = Translation(self._common, self._options(rows), self._graders(), rows)
        with config.at("evaluateOptions"):
            self._how_it_runs(run_options)
        if refusals := list(config.refusals):
            lines = "".join(f"\n  {line}" for line in refusals)
            raise InputError(f"{config.path} cannot run as it is, so nothing was sent:{lines}")
        name = unique_name(config.path.name.partition(".")[0], "promptfoo", set())
        self._common["eval"] = {
            "name": f"{name}.dev.v1",
            "class": _TASK,
            "description": values.get("description") and str(values["description"]),
            "metrics": ["passed"],
            "args": {"scripts": self._entries.scripts},
        }
        return found

    def _how_it_runs(self, options: JsonObject) -> None:
        for key, value in options.items():
            if key == "repeat":
                self._common["repeats"] = value
            elif key == "maxConcurrency":
                self._common.setdefault("concurrency", value)
            elif key == "delay" and value:
                self._common.setdefault("model", {})["requests_per_minute"] = 60_000 / value
            elif key == "timeoutMs" and value:
                self._common.setdefault("model", {})["timeout"] = value / 1000
            elif key == "cache" and value:
                self._config.notes.add(key, "the cache is off here, unless you add cache=true.")
            elif key.startswith("filter") or key in ("var", "promptPrefix", "promptSuffix"):
                self._config.refusals.add(key, "this option is not carried over.")
            elif value and key not in (*_ONLY_SHOWN, "grader"):
                self._config.notes.add(key, "this option is left out.")

    # Rows

    def _rows(self, test: Test, run_options: JsonObject) -> list[JsonObject]:
        config, (where, fields), rows = self._config, test, []
        with config.at(where):
            options = fields["options"]
            # Among the options, a provider is the grader.
            for key in sorted(_REFUSED_IN_A_TEST & {*fields, *options.keys() - {"provider"}}):
                config.refusals.add(where, f"a test's own {key} is not carried over.")
            unknown = (fields.keys() - _TEST_KEYS) | (options.keys() - _TEST_OPTIONS - PARAMS)
            config.ignore(where, unknown - _REFUSED_IN_A_TEST)
            params = {name: value for name, value in options.items() if name in PARAMS}
            self._test_params[jsonio.digest(params)] = params
            if options.get("runSerially"):
                self._common["concurrency"] = 1
            options.setdefault("provider", run_options.get("grader"))
            first = self._prompts[0].template if self._prompts else ""
            for given in combinations(fields, config):
                rows.append(self._row(test, loaded_vars(given, first, config)))
        return rows

    def _row(self, test: Test, loaded: JsonObject) -> JsonObject:
        where, fields = test
        given = filled_vars(loaded)
        options, row = fields["options"], dict[str, Any]()
        row |= {"id": str(fields["description"])} if fields.get("description") else {}
        row |= {"vars": given} | ({"metadata": fields["metadata"]} if fields["metadata"] else {})
        if loaded != given and any(names_code(each.template) for each in self._prompts):
            row["raw_vars"] = {name: v for name, v in loaded.items() if v != given[name]}
        is_text = any(json_prompt(each.template) is None for each in self._prompts)
        if is_text and (rendered := rendered_vars(given)):
            row["rendered_vars"] = rendered
        row |= {
            key: render(options[key], given) for key in ("prefix", "suffix") if options.get(key)
        }
        if source := options.get("transform") or options.get("postprocess"):
            row["transform"] = self._entries.transform(source)
        row["checks"] = self._entries.of(fields, row, where)
        if not fields["assert"]:
            self._config.notes.add(where, _UNGRADED)
        elif fields.get("threshold") is not None:
            row["threshold"] = float(fields["threshold"])
        if fields.get("providerOutput"):
            row["completion"] = as_output(fields["providerOutput"])
        skipped = [p.name for p in self._prompts if not _is_among(fields.get("prompts"), p.labels)]
        self._try_prompts([p for p in self._prompts if p.name not in skipped], given, where)
        skipped += [
            p.labels[0] for p in self._providers if not _is_among(fields.get("providers"), p.labels)
        ]
        return row | ({"skip": skipped} if skipped else {})

    def _try_prompts(self, prompts: list[Prompt], given: JsonObject, where: str) -> None:
        for prompt in (each for each in prompts if not names_code(each.template)):
            with self._config.at(where):
                parsed = json_prompt(prompt.template)
                texts = [prompt.template] if parsed is None else _texts(parsed)
                lacking = {name for text in texts for name in names_in(text)} - given.keys()
                if "_conversation" in lacking:
                    raise InputError(
                        "_conversation is not carried over. Use `turns` in eval=checks."
                    )
                for name in sorted(lacking):
                    self._config.notes.add(
                        where, f"there is no var {name}, so a prompt has it empty."
                    )
                messages_in(render_prompt(prompt.template, given), "")

    def _review(self, rows: list[JsonObject]) -> None:
        if len(self._test_params) > 1:
            self._config.refusals.add(
                "tests", "parameters that differ by test are not carried over."
            )
        if 0 < sum("completion" in row for row in rows) < len(rows):
            self._config.refusals.add("tests", "all of them must have a providerOutput, or none.")

    # Models

    def _options(self, rows: list[JsonObject]) -> dict[str, dict[str, JsonObject]]:
        """Where a model and a prompt bear on each other, each pair of them is one option."""
        args = {p.name: {"prompt": p.template, "prompt_name": p.name} for p in self._prompts}
        prompts = {name: {"eval": {"args": own}} for name, own in args.items()}
        if "model" in self._chosen:
            return {"prompt": prompts}
        if any("completion" in row for row in rows):
            self._common["defaults"] = [{"override model": "recorded"}]
            return {"prompt": dict(list(prompts.items())[:1])}
        is_paired = any(p.config for p in self._prompts)
        is_paired |= any("prompts" in p.options for p in self._providers)
        models: dict[str, JsonObject] = {}
        taken = {"judge", "embedder"}
        for number, provider in enumerate(self._providers, 1):
            with self._config.at(where := f"provider {number}"):
                name = provider.name
                if not is_paired:
                    models[unique_name(name, "model", taken)] = self._model(provider, {}, where)
                    continue
                own = [
                    p for p in self._prompts if _is_among(provider.options.get("prompts"), p.labels)
                ]
                if not own:
                    raise InputError("its `prompts` name none of the config's.")
                for prompt in own:
                    option = self._model(provider, prompt.config, where)
                    option["eval"]["args"] |= args[prompt.name]
                    models[unique_name(f"{name[:30]}.{prompt.name}", "model", taken)] = option
        return {"model": models} if is_paired else {"model": models, "prompt": prompts}

    def _model(self, provider: Provider, more: JsonObject, where: str) -> JsonObject:
        own = provider.config | more | next(iter(self._test_params.values()), {})
        provider = provider._replace(options=provider.options | {"config": own})
        settings = model_settings(provider, self._config, where)
        told = {"id": provider.id, "label": provider.options.get("label")}
        if source := provider.options.get("transform"):
            told["transform"] = source = self._config.source(source)
            self._config.workers.load(as_transform(source))
        option = {"model": settings, "eval": {"args": {"provider": told}}}
        is_own = "class" in settings and provider.id != "echo"
        return option | ({"concurrency": _AT_ONCE} if is_own else {})

    def _graders(self) -> dict[str, JsonObject]:
        found = {}
        for role in sorted(self._entries.graders.keys() - self._chosen):
            with self._config.at(role):
                named = [
                    each or self._default(role) for each in self._entries.graders[role].values()
                ]
                if len({jsonio.digest(each) for each in named}) > 1:
                    ids = excerpt(", ".join(each.labels[0] for each in named), 200)
                    raise InputError(f"a run has one, and the config has {ids}. Add {role}=MODEL.")
                found[role] = model_settings(named[0], self._config, role)
        return found

    def _default(self, role: str) -> Provider:
        for variable, id in _DEFAULT_GRADERS[role].items():
            if os.environ.get(variable):
                self._config.notes.add(role, f"none is named, so it is {id}, as in promptfoo.")
                return Provider(id, {})
        raise InputError(f"the config names none, and OPENAI_API_KEY is not set. Add {role}=MODEL.")


def _is_among(references: Any, labels: tuple[str, ...]) -> bool:
    return references is None or any(is_meant(str(each), labels) for each in listed(references))


def _texts(value: Any) -> list[str]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] if isinstance(value, str) else [text for item in items for text in _texts(item)]
