"""docs/config.md holds a table for each schema. To write them anew, run this as a module."""

import json
import re
from pathlib import Path

import yaml

from evals.core.settings import sections
from evals.core.spec import RunSpec
from evals.tasks.args import TaskArgs
from evals.util.classes import load_class

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/config.md"
TABLE = re.compile(r"(<!-- keys: (\w+) -->\n)(?:\|.*\n)*")
SECTIONS = "model", "solver", "environment", "eval", "modelgraded", "recorder"


def rows(schema, prefix, left_out=()):
    for name, field in schema.model_fields.items():
        if name in left_out:
            continue
        key = prefix + name.rstrip("_")
        if field.description:
            default = "" if field.is_required() else f"`{json.dumps(field.default)}`"
            yield (
                f"`{key}`",
                default.replace('"', "") if field.default else default,
                field.description,
            )
        else:
            yield from rows(next(sections(field.annotation)), f"{key}.")


def template_rows():
    found = {}
    for path in sorted((ROOT / "conf/eval").glob("*.yaml")):
        if path.read_text("utf-8").startswith('description: "Template'):
            schema = load_class(yaml.safe_load(path.read_bytes())["class"]).Args
            for row in rows(schema, "", TaskArgs.model_fields):
                found.setdefault(row, []).append(f"`{path.stem}`")
    return [(*row, ", ".join(templates)) for row, templates in found.items()]


def table(found):
    name, header = found[2], ["Key", "Default", "Meaning"]
    if name == "run":
        cells = rows(RunSpec, "", ("run_id", "provenance", *SECTIONS))
    elif name == "args":
        cells = rows(TaskArgs, "")
    elif name == "templates":
        header, cells = [*header, "Templates"], template_rows()
    else:
        cells = rows(next(sections(RunSpec.model_fields[name].annotation)), f"{name}.")
    lines = header, ["---"] * len(header), *cells
    return found[1] + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def test_the_reference_has_every_key_with_its_default():
    text = PAGE.read_text("utf-8")
    assert {name for _, name in TABLE.findall(text)} == {"run", "args", "templates", *SECTIONS}
    assert text == TABLE.sub(table, text), "Run: python -m tests.test_config_reference"


def test_the_primary_config_has_the_schemas_defaults():
    written = yaml.safe_load((ROOT / "conf/config.yaml").read_bytes())
    for key in written.keys() - {"defaults", "concurrency", "budget"}:
        assert written[key] == RunSpec.model_fields[key].default


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table, PAGE.read_text("utf-8")), "utf-8")
