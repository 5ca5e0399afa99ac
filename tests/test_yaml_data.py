"""YAML as a data file."""

import random

import pytest
import yaml

from evals import InputError, get_jsonl

pytestmark = pytest.mark.in_process

AS_TYPED = ["NO", "yes", "0755", "3.10", "1e3", "8:30", "2024-03-01", "1_000", "0x1F", "~", "True"]


def test_text_stays_as_typed(evals, server):
    rows = "".join(f"- input: {text}\n  ideal: [{text}]\n" for text in AS_TYPED)
    rows += "- {input: [{role: user, content: 3.10}], ideal: 3.10}\n"
    run = evals(evals.samples(rows, "exact", "rows.yml")).run
    assert sorted(request.text for request in server.requests) == sorted([*AS_TYPED, "3.10"])
    assert run.metrics["accuracy"] == 1


def test_what_json_spells_alike_has_its_type(tmp_path):
    path = tmp_path / "rows.yaml"
    text = "- &a {n: 3, v: 3.10, j: {p: 19.90, t: true, content: 7, z: null, q: '3'}}\n"
    text += "- {<<: *a, n: 4}\n-\n---\n"
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    first = {"n": 3, "v": "3.10", "j": {"p": 19.9, "t": True, "content": 7, "z": None, "q": "3"}}
    assert get_jsonl(path) == [first, first | {"n": 4}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tests:\n- input: a", "line 1: a data file is a list of rows"),
        ("- input: a\n  contains: b\n  contains: c", "line 3: .*contains is given twice"),
        ("- input: !!python/object/apply:os.getcwd []", "line 1: .*no tag"),
        ("- input: {name}}", "line 1: not valid YAML"),
        ("- input: {{name}}", "line 1: .*a key must be text"),
        ("- a: b # 1\n  é: Where is order #49?", "line 2: .*#49 would start a comment"),
        ("- &a [*a]", "contains itself"),
        ("- " + "[" * 200 + "]" * 200, "nested deeper"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "rows.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        get_jsonl(tmp_path / "rows.yaml")


@pytest.mark.parametrize("seed", range(5))
def test_any_text_comes_back_and_no_damage_crashes_it(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "rows.yaml"
    pieces = [*AS_TYPED, *"ab é\n\t:#-[]{}&*!|>'\"%@`,?", "<<", "---", "😀"]
    for _ in range(60):
        texts = ["x" + "".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(4)]
        rows = [{"input": texts[0], "checks": [{texts[1]: texts[2:]}], "n": rng.randint(-9, 9)}]
        text = yaml.safe_dump(rows, default_flow_style=rng.random() < 0.5, allow_unicode=True)
        path.write_text(text, "utf-8")
        assert get_jsonl(path) == rows
        place = rng.randrange(len(text))
        path.write_text(text[:place] + rng.choice(pieces) + text[place + 1 :], "utf-8")
        try:
            assert isinstance(get_jsonl(path), list)
        except InputError as error:
            assert "rows.yaml" in str(error)
