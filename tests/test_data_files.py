"""The files that people bring: formats, ways of saving, messages and limits."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import resource
import zipfile
from decimal import Decimal

import lz4.frame
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from fsspec.compression import compr

from evals import get_csv, get_json, get_jsonl, get_lines
from evals.core.errors import InputError
from evals.core.spec import CommonArgs
from evals.data.samples import Samples, written
from tests.support.server import echo

pytestmark = pytest.mark.in_process

PAIRS = [("Zip, please", "02134"), ('A "café"?', "1.50"), ("Two\nlines", "NA")]
ROWS = [{"input": question, "ideal": ideal} for question, ideal in PAIRS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'input,ideal\n"Zip, please",02134\n"A ""café""?",1.50\n"Two\nlines",NA\n'
BOM = "\ufeff"


def separated(delimiter):
    return CSV.replace(",", delimiter).replace(f"Zip{delimiter}", "Zip,")


def xlsx(*sheets):
    """A cell is a value, or a value and its number format."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for y, row in enumerate(rows, 1):
            for x, cell in enumerate(row, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, None)
                made = sheet.cell(y, x, value)
                made.number_format = form or made.number_format
    book.save(file)
    return file.getvalue()


def parquet(table):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


def zstd(content):
    file = io.BytesIO()
    with compr["zstd"](file, mode="wb") as packed:
        packed.write(content)
    return file.getvalue()


TABLE = [["input", "ideal"], *map(list, PAIRS)]
PACKERS = {
    "gz": gzip.compress,
    "zst": zstd,
    "lz4": lz4.frame.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
FORMATS = {
    "q.jsonl": JSONL.encode(),
    "q.json": json.dumps(ROWS, indent=2).encode(),
    "q.csv": CSV.encode(),
    "q.tsv": separated("\t").encode(),
    "q.xlsx": xlsx(TABLE),
    "q.parquet": parquet(pyarrow.Table.from_pylist(ROWS)),
    "Q.CSV.GZ": gzip.compress(CSV.encode()),
    **{f"q.jsonl.{ending}": pack(JSONL.encode()) for ending, pack in PACKERS.items()},
}


def on(name):
    return f"model=m eval=match eval.args.samples_jsonl={name}"


def graded(run):
    asked = [data["prompt"][-1]["content"] for data in run.data("sampling")]
    return list(zip(asked, (data["expected"] for data in run.data("match")), strict=True))


def read(path):
    samples = Samples(str(path), CommonArgs(), ["input", "ideal"])
    return [(sample["input"], written(sample["ideal"])) for sample in samples]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_run(evals, name):
    evals.write(name, FORMATS[name])
    assert graded(evals(on(name)).run) == PAIRS


SAVED = {
    "bom.jsonl": BOM + JSONL,
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "blank.jsonl": "\n" + JSONL.replace("\n", "\n \t\n\n"),
    "unended.jsonl": JSONL.rstrip(),
    "joined.jsonl": JSONL.replace("\n", "\n" + BOM),
    "case.jsonl": JSONL.replace('"input"', '"Input"').replace('"ideal"', '" IDEAL "'),
    "number.jsonl": JSONL.replace('"1.50"', "1.50"),
    "lines.json": JSONL,
    "bom.json": BOM + json.dumps(ROWS, indent=1).replace("\n", "\r\n"),
    "number.json": json.dumps(ROWS).replace('"1.50"', "1.50"),
    "bom.csv": BOM + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "blank.csv": "\n,\n" + CSV.replace("4\n", "4\n\n , \n") + ",\n\n",
    "semicolons.csv": separated(";"),
    "tabs.csv": separated("\t"),
    "commas.tsv": CSV,
    "spaced.csv": separated(", "),
    "half-spaced.csv": "id, " + separated(", ").replace('\n"', '\n7,"'),
    "padded.csv": CSV.replace('",', '"  ,'),
    "total.csv": CSV + "Total,2135.5\n",
    "case.csv": CSV.replace("input,ideal", " Input ,IDEAL"),
    "title.csv": "Quiz, week 2\nExported by:,me\n\n" + CSV,
    "sep.csv": "sep=;\n" + separated(";"),
    "joined.csv": CSV.replace("4\n", f"4\n{BOM}input,ideal\n"),
    "trailing.csv": CSV.replace("ideal\n", "ideal,,\n").replace("4\n", "4,,\n") + ",,a note\n",
    "title.xlsx": xlsx([["Quiz"], [], *([None, *row] for row in TABLE), [None, " "]]),
    "later.xlsx": xlsx([["Read me", "first"]], TABLE),
    "note.xlsx": xlsx([*TABLE[:2], [*TABLE[2], None, "check"], TABLE[3], [None, None, "end"]]),
    "crlf.xlsx": xlsx([*TABLE[:3], ["Two_x000D_\nlines", "NA"]]),
    "empty-row.parquet": parquet(pyarrow.Table.from_pylist([*ROWS, {}])),
    "frames.jsonl.zst": b"".join(zstd(line) for line in JSONL.encode().splitlines(True)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_way_of_saving_reads_as_the_clean_file(evals, name):
    assert read(evals.write(name, SAVED[name])) == PAIRS


def test_values_stay_as_typed(evals):
    typed = ["1.50", "1e3", "true", "12345678901234567890", "-0.0"]
    evals.write("q.jsonl", "".join(f'{{"input": {text}, "ideal": {text}}}\n' for text in typed))
    assert graded(evals(on("q.jsonl")).run) == [(text, text) for text in typed]
    typed += ["007", "null", "None", "1,5", " x ", "=1+1", "2024-01-02", "a\u2028b"]
    path = evals.write("q.csv", "input;ideal\n" + "".join(f"q;{text}\n" for text in typed))
    assert [ideal for _, ideal in read(path)] == typed


def test_parquets_types_add_nothing_to_a_sample(evals):
    chat = [{"role": "system", "name": "x", "content": "a"}, {"role": "user", "content": "b"}]
    ideals = {
        "0.1": pyarrow.array([0.1], "float32"),
        "1.50": pyarrow.array([Decimal("1.50")]),
        "é": pyarrow.array(["é".encode()]),
    }
    for text, column in ideals.items():
        path = evals.write("q.parquet", parquet(pyarrow.table({"input": [chat], "ideal": column})))
        assert read(path) == [(chat, text)]


def test_a_sample_is_not_taken_for_the_header(evals):
    evals.write("q.csv", "question;A;B;answer\nWhich, then?;print;input;B\nAnd, now?;a;b;A\n")
    assert len(evals(on("q.csv") + " eval=multiple_choice").run.outcomes) == 2


def test_fields_name_other_columns(evals):
    evals.write("q.csv", "Q Text,input,Answer\nSay a,not this,a\n")
    line = on("q.csv") + " eval.args.fields.input=q_text eval.args.fields.ideal="
    assert graded(evals(line + "answer").run) == [("Say a", "a")]
    evals.refuses(line + "anwser", "q.csv, line 2", "'anwser'", "Q Text, input, Answer")


def test_a_folder_is_its_jsonl_files_in_order(evals):
    first, second, third = JSONL.encode().splitlines(True)
    evals.write("d/c/deep.jsonl", third)
    evals.write("d/b.jsonl.gz", gzip.compress(second))
    for name in "a.jsonl", "notes.txt", "._a.jsonl", ".ipynb_checkpoints/a.jsonl":
        evals.write(f"d/{name}", first)
    evals.write("d/empty.jsonl", "")
    run = evals(on("d")).run
    assert graded(run) == PAIRS
    evals.write("d/more.jsonl", "\n{")
    evals.refuses(on("d"), "more.jsonl, line 2")
    evals.refuses(f"rerun={run}", "has changed")


def test_a_folder_may_have_more_files_than_can_be_open(evals):
    for number in range(300):
        evals.write(f"d/{number}.jsonl", JSONL)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert read(evals.path / "d") == PAIRS * 300
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("q.csv", CSV), ("q.jsonl", JSONL)], ids=["csv", "jsonl"]
)
def test_another_encoding_is_asked_for_and_then_read(evals, name, text, encoding):
    evals.write(name, text.encode(encoding))
    evals.refuses(on(name), name, "not UTF-8", "eval.args.encoding")
    assert graded(evals(f"{on(name)} eval.args.encoding={encoding}").run) == PAIRS


def damaged_sheet():
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(FORMATS["q.xlsx"])) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", b""))
    return file.getvalue()


REFUSED = {
    "lfs.parquet": ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
    "page.csv": ("\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
    "empty.jsonl": ("\n\n", "is empty"),
    "empty.xlsx": ("", "is empty"),
    "header.csv": ("input,ideal\n", "is empty"),
    "column.csv": ("input,answer\na,b\n", "line 2", "eval.args.fields.ideal=answer"),
    "column.xlsx": (xlsx([[], ["question", "ideal"], ["a", "b"]]), "row 3", "no column"),
    "twice.csv": ("input,ideal,Ideal\na,b,c\n", "two columns are named ideal"),
    "comma.csv": (CSV + "Hello, you,x\n", "line 6", "3 cells", "quotes"),
    "stray.csv": ("input,ideal,\nHello, you,x,\n", "line 2", "quotes"),
    "blank.xlsx": (xlsx([["input", "ideal"], ["a", "b"], ["c"]]), "row 3", "empty"),
    "nan.jsonl": ('{"input": "a", "ideal": NaN}', "line 1", "null"),
    "quote.csv": (CSV + '"Open,x\nb,c\n', "line 6", "quote is not closed"),
    "cut.jsonl": (JSONL + '\n{"input": "a",\n', "line 5", "the end of the line"),
    "pretty.jsonl": (json.dumps(ROWS, indent=1), "a .json file has one array"),
    "fenced.json": ("```json\n[]\n```", "line 1", "```json"),
    "comma.json": ('[\n{"input": "a"},\n]', "not valid JSON"),
    "item.json": (json.dumps([*ROWS, 7]), "item 4", "a sample is a JSON object"),
    "table.txt": (CSV, "unless its name ends in"),
    "old.xls": (b"\xd0\xcf\x11\xe0", ".xlsx or .csv"),
    "damaged.xlsx": (damaged_sheet(), "damaged"),
    "text.parquet": (CSV, "not a Parquet file"),
    "deep.jsonl": ('{"input": ' + "[" * 101 + "]" * 101 + "}", "line 1", "limit of 100 levels"),
    "deep.json": ("[" * 100_000, "limit of 100 levels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_says_what_and_where(evals, name):
    content, *phrases = REFUSED[name]
    evals.write(name, content)
    evals.refuses(on(name), name, *phrases)


def test_what_is_no_data_file_is_refused(evals):
    evals.write("d/quiz.csv", CSV)
    os.mkfifo(evals.path / "pipe")
    evals.refuses(on("d/quz.csv"), "No data file", "Closest: quiz.csv")
    evals.write("notes/README.md", "No data.")
    evals.refuses(on("notes"), "holds no data file")
    evals.refuses(on("pipe"), "a pipe")
    evals.refuses(on("d/quiz.csv") + " eval.args.encoding=hex", "hex is not an encoding")


@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_that_was_cut_short_is_refused(evals, ending):
    packed = PACKERS[ending](JSONL.encode() * 5000)
    with pytest.raises(InputError, match="Cannot unpack"):
        read(evals.write(f"q.jsonl.{ending}", packed[:-6]))


@pytest.mark.parametrize(
    ("name", "form"),
    [("q.jsonl", '\n{"input": "%s", "ideal": "x"}\n'), ("q.csv", "input,ideal\n%s,x\n")],
    ids=["jsonl", "csv"],
)
@pytest.mark.slow
def test_a_row_may_be_large_up_to_the_limit(evals, name, form):
    assert len(read(evals.write(name, form % ("é" * 6 * 2**20)))[0][0]) == 6 * 2**20
    evals.write(name, form % ("a" * (64 * 2**20 + 1)))
    evals.refuses(on(name), "line 2", "limit of 64 MB")


def test_only_the_chosen_samples_are_checked(evals):
    evals.write("q.jsonl", JSONL + "broken\n")
    assert len(evals(on("q.jsonl") + " max_samples=1").run.outcomes) == 1
    evals.refuses(on("q.jsonl"), "line 4")


@pytest.mark.parametrize(("padding", "code"), [(0, 0), (2**20, 1)])
def test_data_that_is_edited_during_a_run_is_never_mixed_in(evals, server, padding, code):
    rows = [{"input": f"Say {n}", "ideal": str(n), "pad": " " * padding} for n in range(5)]

    def respond(request):
        evals.write("samples.jsonl", [row | {"ideal": "x"} for row in rows])
        return echo(request)

    server.respond = respond
    done = evals(evals.samples(rows) + " concurrency=1", code=code)
    assert done.run.metrics["accuracy"] == 1
    assert ("changed during the run" in done.err) == bool(code)


def test_the_readers_for_an_evals_own_code(evals):
    assert get_jsonl(evals.write("q.jsonl.gz", FORMATS["q.jsonl.gz"])) == ROWS
    assert get_json(evals.write("q.json", SAVED["bom.json"])) == ROWS
    assert get_lines(evals.write("q.txt", "a\r\nb")) == ["a\n", "b"]
    assert get_csv(evals.write("q.csv", SAVED["semicolons.csv"])) == ROWS
    assert get_csv(evals.write("bare.csv", "1,2\n"), ["a", "b"]) == [{"a": "1", "b": "2"}]


def test_lines_are_found_across_blocks_whatever_their_endings(evals):
    rng = random.Random(1)
    for endings in ["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]:
        rows = [{"n": "x" * rng.choice([0, 9, 2000])} for _ in range(1500)]
        lines = [json.dumps(row) + rng.choice(endings) + " " + rng.choice(endings) for row in rows]
        samples = Samples(str(evals.write("q.jsonl", "".join(lines))), CommonArgs())
        assert list(samples) == rows
        assert samples.where(1499).endswith("line 2999")


def mutated(rng, content):
    pieces = [b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"[", b"{", b"\\ud800", b"1e999"]
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 8, 10**6])
        content[start:end] = rng.choice([*pieces, b"", rng.randbytes(1), content[:start]])
    return bytes(content)


def mutated_workbook(rng, content):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, mutated(rng, old.read(name)) if name == chosen else old.read(name))
    return file.getvalue()


@pytest.mark.parametrize("name", FORMATS)
def test_any_bytes_give_samples_or_a_message_that_names_the_file(tmp_path, name):
    rng, path, refused = random.Random(name), tmp_path / name, 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 100))):
        inside = name.endswith("xlsx") and rng.random() < 0.7
        path.write_bytes((mutated_workbook if inside else mutated)(rng, FORMATS[name]))
        try:
            assert list(Samples(str(path), CommonArgs(), ["input", "ideal"]))
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused
