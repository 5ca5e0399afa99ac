"""Files laid out as benchmarks publish them, read with overrides alone."""

import gzip
import json

import pytest

from tests.support.server import Response
from tests.test_data_files import graded

pytestmark = pytest.mark.in_process

ON = "model=m eval=exact eval.args.samples_jsonl="
BARE = "eval.args.columns=[input,ideal]"
NESTED = {
    "key": "q-1",
    "question": {"stem": "Which floats?", "choices": [{"text": "iron"}, {"text": "cork"}]},
    "answerKey": "B",
}


@pytest.mark.parametrize(
    "content",
    [
        'Say a,a\n"Say b, c",007\n',
        "\ufeffSay a;a\r\n\r\nSay b, c;007;\r\n",
        'Input,Ideal\nSay a,a\n"Say b, c",007',
    ],
)
def test_a_table_without_a_header_keeps_its_first_row(evals, content):
    evals.write("q.csv", content)
    assert graded(evals(f"{ON}q.csv {BARE}").run) == [("Say a", "a"), ("Say b, c", "007")]


def test_a_folder_or_a_pattern_gives_each_files_name_as_a_field(evals):
    evals.write("set [1]/law.csv", "Say a,a\nSay b,x\n")
    evals.write("set [1]/more/art.csv.gz", gzip.compress(b"Say c,c\n"))
    evals.write("set [1]/README.txt", "No data.")
    evals.write("set [1]/.backup/law.csv", "Say d,d\n")

    def groups(name, more="eval.args.group_by=file"):
        run = evals([*ON.split()[:2], f"eval.args.samples_jsonl='{name}'", BARE, *more.split()]).run
        return run, {name: g["metrics"]["accuracy"] for name, g in run.report["groups"].items()}

    assert groups("set [1]")[1] == {"law": 0.5, "more/art": 1}
    assert groups("set [1]/{law.csv,more/a*}")[1] == {"law": 0.5, "more/art": 1}
    run, found = groups("set [1]/*.csv", "eval.args.file_field=topic eval.args.group_by=topic")
    assert found == {"law": 0.5}
    evals.write("set [1]/new.csv", "Say e,e\n")
    evals.refuses(f"rerun={run}", "has changed")


def test_rows_under_a_key(evals):
    rows = [{"input": "Say 1.50", "ideal": "1.50"}]
    evals.write("q.json", json.dumps({"data": {"rows": rows}}, indent=1).replace('"1.50"', "1.50"))
    evals.write("q.yaml", {"about": "x", "data": {"rows": rows}})
    done = evals(f"-m {ON}q.json,q.yaml eval.args.records=data.rows")
    assert [graded(run) for run in done.runs] == [[("Say 1.50", "1.50")]] * 2


def test_the_overrides_that_an_error_offers_work(evals, server):
    server.respond = lambda r: next(x[0] for x in r.text.splitlines() if x.endswith("cork"))
    line = evals.samples([NESTED], "multiple_choice")
    said = evals.refuses(line, "it has: key, question.stem, question.choices.text, answerKey").err
    offered = said.partition("Name it with ")[2].strip().removesuffix(".")
    run = evals(f"{line} {offered} eval.args.fields.id=key").run
    assert run.metrics["accuracy"] == 1
    assert run.data("sample_outcome")[0]["id"] == "q-1"


def test_the_ideal_is_cut_out_of_a_solution_and_an_example_keeps_the_whole(evals, server):
    rows = [{"input": f"Say {n},200", "ideal": f"3 + 4 = 7\n#### {n},200"} for n in (1, 2)]
    line = evals.samples(rows, "numeric") + " \"eval.args.ideal_extract='#### (.*)'\""
    run = evals(f"{line} eval.args.few_shot_jsonl=samples.jsonl eval.args.num_few_shot=1").run
    assert graded(run) == [("Say 1,200", "1,200"), ("Say 2,200", "2,200")]
    assert {r.messages[1]["content"] for r in server.requests} == {row["ideal"] for row in rows}
    assert evals(f"rescore={run} eval=exact").run.metrics["accuracy"] == 1


def test_a_cell_is_split_into_ideals_and_no_empty_one_passes_everything(evals):
    evals.write("q.csv", "input,ideal\nSay b,a; b\nSay z,a;;b;\n")
    run = evals(f"{ON}q.csv eval=includes \"eval.args.ideal_separator=';'\"").run
    assert graded(run) == [("Say b", ["a", "b"]), ("Say z", ["a", "b"])]
    assert run.metrics["accuracy"] == 0.5


def test_examples_may_share_a_field_with_their_sample(evals, server):
    evals.write("pool.jsonl", [{"input": t, "ideal": "x", "topic": t} for t in ("art", "law")])
    shots = (
        " eval.args.few_shot_jsonl=pool.jsonl eval.args.num_few_shot=1 eval.args.few_shot_by=topic"
    )
    evals(evals.samples([{"input": "q", "ideal": "x", "topic": "law"}]) + shots)
    assert server.requests[0].messages[0]["content"] == "law"
    line = evals.samples([{"input": "q", "ideal": "x", "topic": "war"}]) + shots
    evals.refuses(line, "only 0 examples whose topic is war")


def test_an_ideal_may_number_its_option_though_an_option_is_that_number(evals):
    row = {"input": "q", "choices": ["2", "A", "1"], "completion": "B"}
    line = evals.samples(
        [row | {"ideal": ideal} for ideal in ("2", "B", 2, "A")], "multiple_choice"
    )
    run = evals(f"{line} model=recorded eval.args.numbered_from=1").run
    assert [data["correct"] for data in run.data("match")] == [True, True, True, False]


def test_only_a_file_at_a_commit_is_fetched_once(evals, other_server):
    other_server.respond = lambda r: Response({"input": f"Say {r.path[-7]}", "ideal": "a"})
    fixed = f"'{other_server.address}/me/set/{'ab' * 20}/{{a,b}}.jsonl'"
    moving = f"{other_server.address}/me/set/main/a.jsonl"
    for _ in range(2):
        run = evals(
            [*ON.split()[:2], f"eval.args.samples_jsonl={fixed}", "eval.args.group_by=file"]
        ).run
        evals(ON + moving)
    assert {name: g["metrics"]["accuracy"] for name, g in run.report["groups"].items()} == {
        "a": 1,
        "b": 0,
    }
    assert sorted(r.path[-12:] for r in other_server.requests) == sorted(
        ["abab/a.jsonl", "abab/b.jsonl", "main/a.jsonl", "main/a.jsonl"]
    )


def test_a_sign_in_page_is_not_kept_as_the_data(evals, other_server):
    line = f"{ON}{other_server.address}/datasets/me/set/resolve/{'ab' * 20}/q.jsonl"
    other_server.answer(Response(b"<html>Sign in</html>"))
    evals.refuses(line, "a web page", "eval.args.samples_jsonl=FILE")
    other_server.answer(Response({"input": "Say a", "ideal": "a"}))
    assert evals(line).run.metrics["accuracy"] == 1


ROWS = {"about": "x", "examples": [{"input": "a", "ideal": "b"}]}
REFUSED = {
    "short": ("q.csv", "a,b\nc\n", BARE, "line 2 has 1 cell"),
    "two ways": ("q.csv", "Half of 3?;1,5\nHalf of 5?;2,5\n", BARE, "either ',' or ';'"),
    "long": ("q.csv", "a,b\nHello, you,c\n", BARE, "line 2 has 3 cells"),
    "header": ("q.csv", "Question,Answer\na,b\n", BARE, "eval.args.columns=null"),
    "no header": ("q.csv", "Who?,me\nWhy?,so\n", "", "eval.args.columns=["),
    "one line": ("q.json", json.dumps(ROWS), "", "eval.args.records=examples"),
    "pretty": ("q.json", json.dumps(ROWS, indent=1), "", "eval.args.records=examples"),
    "other key": ("q.json", json.dumps(ROWS), "eval.args.records=rows", "records=examples"),
    "no list": ("q.json", json.dumps(ROWS), "eval.args.records=about", "not a list of rows"),
    "no mark": ("q.csv", "input,ideal\na,b\n", "eval.args.ideal_extract=x", "matches nothing"),
    "no path": ("q.jsonl", [NESTED], "eval.args.fields.input=question.body", "question.stem"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_layout_that_does_not_fit_is_refused_with_its_remedy(evals, case):
    name, content, more, phrase = REFUSED[case]
    evals.write(name, content)
    evals.refuses(f"{ON}{name} {more}", name, phrase)


def test_a_folder_of_two_kinds_and_a_pattern_with_no_file_are_refused(evals):
    evals.write("d/a.csv", "input,ideal\na,b\n")
    evals.write("d/about.json", "{}")
    evals.refuses(f"{ON}d", ".csv and .json", "d/**/*.csv")
    evals.refuses(f"{ON}d/*.tsv", "No data file")
    evals.refuses(f"{ON}\"'d/{{a,b}}.csv'\"", "No data file")
