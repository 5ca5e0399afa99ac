"""From a test's assertions to the entries of a row's `checks`."""

import functools
from typing import Any

from evals.core import InputError, JsonObject, Trajectory, closest
from evals.interop.promptfoo import graders
from evals.interop.promptfoo.assertions import PREFIX, Code, RunsScript
from evals.interop.promptfoo.config import Config, flat
from evals.interop.promptfoo.javascript import as_output
from evals.interop.promptfoo.kinds import ASSERTIONS, OTHER_TYPES, TYPES
from evals.interop.promptfoo.language_models import is_embedder
from evals.interop.promptfoo.nunjucks import names_in, render
from evals.interop.promptfoo.providers import Provider, providers_in
from evals.interop.promptfoo.references import names_code
from evals.prompt.references import FILE_URL
from evals.tasks.checks.entries import CheckMaker
from evals.util import jsonio
from evals.util.jsonio import listed

_NEXT_TO_NOTHING = 1e-12
_KEYS = {
    *("type", "value", "threshold", "weight", "metric", "transform", "contextTransform"),
    *("provider", "rubricPrompt", "config", "assert"),
}


class Entries:
    """Gathers the code and the graders that the assertions name, since a row can hold neither."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.scripts: dict[str, str] = {}
        #: For the judge and the embedder, each that is asked for, by its digest. None is any.
        self.graders: dict[str, dict[str, Provider | None]] = {}
        self.code = Code(self.scripts, config.workers)
        unasked = dict.fromkeys(("judge", "embedder"), lambda kind: Trajectory.of)
        provisions = {"kind": str, "code": lambda kind: self.code, **unasked}
        self._maker = CheckMaker(ASSERTIONS, {}, provisions, {}, unwrap=False)

    def script(self, source: str, purpose: str) -> str:
        """Its name, which is the same for as long as its source is."""
        name = f"{purpose}-{jsonio.digest(source, 8)}"
        self.scripts[name] = self._config.source(source)
        return name

    def transform(self, source: str) -> str:
        self.code.load(self.code.transform(name := self.script(source, "transform")))
        return name

    def of(self, test: JsonObject, row: JsonObject, where: str) -> list[JsonObject]:
        entries = []
        for assertion in self._listed(test["assert"]):
            with self._config.at(where):
                entry = self._entry(assertion, test["options"], row["vars"], where)
                # Unlike one assertion, a set of no weight still fails a test with no threshold.
                if "all_of" in entry and entry.get("weight") == 0 and test.get("threshold") is None:
                    entry["weight"] = _NEXT_TO_NOTHING
                for leaf in self._maker.from_config(entry)[0].leaves():
                    leaf.validate_sample(row, lambda *_: None)
                entries.append(entry)
        return entries

    def _listed(self, given: Any) -> list[Any]:
        return flat(self._config.with_files(a) if isinstance(a, str) else a for a in listed(given))

    def _entry(
        self, assertion: JsonObject, options: JsonObject, values: JsonObject, where: str
    ) -> JsonObject:
        assertion = {name: value for name, value in assertion.items() if value is not None}
        if "$ref" in assertion:
            raise InputError(f"the $ref {assertion['$ref']} leads nowhere.")
        self._config.ignore(where, assertion.keys() - _KEYS)
        if (weight := assertion.get("weight", 1)) < 0:
            raise InputError("a negative weight is not carried over, since it means another thing.")
        terms = {"weight": weight} if weight != 1 else {}
        if metric := assertion.get("metric") and render(assertion["metric"], values):
            terms["name"] = metric
        if assertion["type"] != "assert-set":
            scored = {"scored": True} if metric else {}
            return self._leaf(assertion, options, values, where) | terms | scored
        parts = self._listed(assertion["assert"])
        group: JsonObject = {
            "all_of": [self._entry(part, options, values, where) for part in parts],
            "name": "assert-set",
        }
        for part in group["all_of"]:
            part.setdefault("weight", 1)
        return group | terms | {k: v for k, v in assertion.items() if k == "threshold"}

    def _leaf(
        self, assertion: JsonObject, options: JsonObject, values: JsonObject, where: str
    ) -> JsonObject:
        name = assertion["type"]
        if not (kind := TYPES.get(plain := name.removeprefix("not-"))):
            hint = "" if plain in OTHER_TYPES or ":" in plain else closest(plain, TYPES)
            raise InputError(f"the assertion {name} is not carried over.{hint}")
        fields, value = kind.model_fields, assertion.get("value")
        if value is None and "value" in fields and fields["value"].is_required():
            raise InputError(f"{name} needs a value.")
        if kind is RunsScript:
            if not isinstance(value, str):
                raise InputError(f"{name} needs code as its value.")
            value = self.script(value if names_code(value) else render(value, values), plain)
        elif value is not None:
            value = self._value(value, values, where)
        own: JsonObject = {
            key: assertion[key] for key in ("threshold", "config") if key in assertion
        }
        unused = own.keys() - fields.keys()
        if "value" not in fields and value is not None:
            unused.add("value")
        self._config.ignore(where, (f"the {key} of {name}" for key in unused))
        entry = {PREFIX + name: True if value is None or "value" not in fields else value}
        entry |= {key: given for key, given in own.items() if key in fields}
        if source := assertion.get("transform"):
            entry["transform"] = self.script(source, "transform")
        if (source := assertion.get("contextTransform")) and "context" in fields:
            entry["context"] = self.script(source, "context")
        for role in fields.keys() & {"judge", "embedder"}:
            self._note_grader(role, assertion.get("provider") or options.get("provider"))
        if "judge" in fields and (
            prompt := assertion.get("rubricPrompt") or options.get("rubricPrompt")
        ):
            entry["prompt"] = self._judges_prompt(prompt, plain)
        if kind is graders.Factuality and options.get("factuality"):
            entry["worth"] = options["factuality"]
        return entry

    def _value(self, value: Any, values: JsonObject, where: str) -> Any:
        if isinstance(value, list):
            return [self._value(v, values, where) if isinstance(v, str) else v for v in value]
        if names_code(value):
            raise InputError("a value that a script computes is not carried over.")
        if not isinstance(value, str):
            return value
        if not value.startswith(FILE_URL):
            for name in sorted(names_in(value) - values.keys()):
                self._config.notes.add(
                    where, f"there is no var {name}, so an assertion has it empty."
                )
            return render(value, values)
        content = self._config.with_files(value)
        return content.strip() if isinstance(content, str) else content

    def _judges_prompt(self, prompt: Any, kind: str) -> str:
        if kind not in ("llm-rubric", "factuality", "model-graded-factuality") or names_code(
            prompt
        ):
            raise InputError(f"such a rubricPrompt is not carried over for {kind}.")
        if isinstance(prompt, str) and prompt.startswith(FILE_URL):
            path = self._config.paths(prompt)[0]
            is_yaml = path.suffix.lower() in (".yaml", ".yml")
            prompt = self._config.parsed(path) if is_yaml else self._config.text(path)
        return self.script(as_output(prompt), "rubric")

    def _note_grader(self, role: str, given: Any) -> None:
        """One of the wrong kind is passed over, as in promptfoo."""
        if isinstance(given, dict) and given.keys() <= {"text", "embedding", "classification"}:
            given = given.get("text" if role == "judge" else "embedding")
        found = self._provider(jsonio.dumps(given))
        found = found if found and is_embedder(found.id) == (role == "embedder") else None
        self.graders.setdefault(role, {})[jsonio.digest(found)] = found

    @functools.cache  # noqa: B019
    def _provider(self, spelled: str) -> Provider | None:
        return next(providers_in(jsonio.loads(spelled), self._config), None)
