"""Sheets as people make them: formats, formulas, merged cells, totals and decimal commas."""

import datetime
import io
import zipfile

import openpyxl
import pytest
import yaml
from openpyxl.styles.numbers import BUILTIN_FORMATS

from evals import get_csv
from evals.core import InputError
from evals.core.spec import CommonArgs
from evals.data.samples import Samples
from tests.test_data_files import read, xlsx

pytestmark = pytest.mark.in_process

HEADER = ["input", "ideal"]
DAY = datetime.date(2027, 6, 12)


def edited(content, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(file, "w") as after:
        assert any(old in before.read(name) for name in before.namelist())
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return file.getvalue()


def merged(rows, *ranges):
    book, file = openpyxl.load_workbook(io.BytesIO(xlsx(rows))), io.BytesIO()
    for cells in ranges:
        book.worksheets[-1].merge_cells(cells)
    book.save(file)
    return file.getvalue()


def passes(evals, name, template):
    run = evals(f"model=recorded eval={template} eval.args.samples_jsonl={name}").run
    assert not run.report["warnings"] or "duplicate" in str(run.report["warnings"])
    return [bool(s.get("accuracy", s.get("passed"))) for s in run.outcomes.values()]


def test_cells_read_as_the_sheet_shows_them(evals):
    shown = [
        ((2134, "00000"), "02134"),
        ((-5, "000"), "-005"),
        ((DAY, "dd.mm.yyyy"), "12.06.2027"),
        ((1.5, "0.00"), "1.50"),
        ((0.125, "0.00"), "0.13"),
        ((1234567, "#,##0"), "1,234,567"),
        ((0.07, "0%"), "7%"),
        ((1200, '"$"#,##0.00'), "$1,200.00"),
        ((1200, BUILTIN_FORMATS[44]), "$1,200.00"),
        ((-1200, BUILTIN_FORMATS[44]), "$(1,200.00)"),
        ((5, "[$£-809]#,##0.00"), "£5.00"),
        ((5550142, r"000\-0000"), "555-0142"),
        ((2.5, '0.0" k_g"'), "2.5 k_g"),
        ((0.75, "# ?/?"), "3/4"),
        (0.1 + 0.2, "0.3"),
        (0.00001, "0.00001"),
        (123456789012345, "123456789012345"),
        (42.0, "42"),
        (True, "TRUE"),
        (DAY, "2027-06-12"),
        ((DAY, "dd/mm/yyyy"), "12/06/2027"),
        ((DAY, r"[$-409]mmmm\ d\,\ yyyy;@"), "June 12, 2027"),
        ((datetime.time(8, 30), "h:mm"), "8:30"),
        ((datetime.time(8, 30), "hh:mm;@"), "08:30"),
        ((datetime.time(8, 30, 5), "h:mm:ss"), "8:30:05"),
        ((datetime.time(0, 5), "h:mm AM/PM"), "12:05 AM"),
        ((datetime.time(17, 0), r"[$-409]h:mm\ AM/PM;@"), "5:00 PM"),
        ((datetime.timedelta(hours=36), "[h]:mm"), "36:00"),
    ]
    path = evals.write("q.xlsx", xlsx([HEADER, *(["q", cell] for cell, _ in shown)]))
    assert [ideal for _, ideal in read(path)] == [text for _, text in shown]


NUMBERS = [
    ((1200, '"$"#,##0.00'), "1200", True),
    ((1200, '"$"#,##0.00'), "$1,201.00", False),
    ((0.12, "0%"), "12%", True),
    ((0.12, "0%"), "0.12", True),
    ((0.125, "0%"), "12.5%", True),
    ((0.125, "0%"), "13%", True),
    ((0.125, "0%"), "12%", False),
    ((12, '0"%"'), "12", True),
    ((1 / 3, "0.00"), "0.3333333", True),
    ((1 / 3, "0.00"), "0.33", True),
    ((-1200.5, "#,##0_);(#,##0)"), "-1200.5", True),
    ((-1200.5, "#,##0_);(#,##0)"), "1201", False),
    ((0, BUILTIN_FORMATS[44]), "0", True),
    ((1234567, '#,##0,"K"'), "1234567", True),
    ((1234567, '#,##0,"K"'), "1235", False),
    ((0.5, "# ?/?"), "1", False),
]


@pytest.mark.parametrize(
    ("template", "column"),
    [("numeric", "ideal"), ("checks", "number"), ("checks eval.args.checks=[number]", "ideal")],
)
def test_a_number_is_right_exactly_or_as_its_format_rounds_it(evals, template, column):
    rows = [[f"q{n}", cell, reply] for n, (cell, reply, _) in enumerate(NUMBERS)]
    evals.write("q.xlsx", xlsx([["input", column, "completion"], *rows]))
    assert passes(evals, "q.xlsx", template) == [is_right for *_, is_right in NUMBERS]


def test_text_is_checked_as_shown_and_limits_by_their_value(evals):
    header = ["input", "contains", "number", "relative_tolerance", "completion"]
    rows = [
        ["a", (1200, '"$"#,##0.00'), None, None, "It is $1,200.00."],
        ["b", None, 100, (0.054, "0%"), "105.3"],
        ["c", None, 100, (0.054, "0%"), "106"],
    ]
    evals.write("q.xlsx", xlsx([header, *rows]))
    assert passes(evals, "q.xlsx", "checks") == [True, True, False]


@pytest.mark.parametrize("form", [BUILTIN_FORMATS[14], "[$-F800]dddd", r"[$-407]d\.\ mmmm"])
def test_a_date_that_each_region_shows_its_own_way_is_not_graded(evals, form):
    evals.write("q.xlsx", xlsx([["input", "contains", "added"], ["q", "x", (DAY, form)]]))
    evals("eval=checks eval.args.samples_jsonl=q.xlsx")
    for template, column in ("checks", "contains"), ("exact", "ideal"):
        evals.write("q.xlsx", xlsx([["input", column], ["q", (DAY, form)]]))
        evals.refuses(f"eval={template} eval.args.samples_jsonl=q.xlsx", "row 2", "yyyy-mm-dd")


def test_a_merged_cell_belongs_to_each_of_its_rows(evals):
    rows = [["Quiz"], HEADER, ["a", "x"], ["b"], ["c"], ["d", "y"], [], ["e", "z"]]
    path = evals.write("q.xlsx", merged(rows, "A1:B1", "B3:B5", "A6:A7", "B6:B7"))
    assert read(path) == list(zip("abcde", "xxxyz", strict=True))


def test_a_formula_is_its_saved_result_and_is_refused_without_one(evals):
    book = xlsx([["input", "contains", "not_contains"], ["q", "a", "=LOWER(A2)"]])
    evals.write("q.xlsx", book)
    line = "eval=checks eval.args.samples_jsonl=q.xlsx"
    evals.refuses(line, "row 2", "'not_contains' is a formula", "save it")
    formula = (
        b"><f>LOWER(A2)</f><v />" if b"<v />" in sheet_of(book) else b"><f>LOWER(A2)</f><v></v>"
    )
    evals.write("q.xlsx", edited(book, formula, b"><f>LOWER(A2)</f><v>0</v>"))
    evals.refuses(line, "never saved")
    for result in "q", "":
        saved = f' t="str"><f>LOWER(A2)</f><v>{result}</v>'.encode()
        path = evals.write("q.xlsx", edited(book, formula, saved))
        assert Samples(str(path), CommonArgs())[0]["not_contains"] == result


def sheet_of(book):
    return zipfile.ZipFile(io.BytesIO(book)).read("xl/worksheets/sheet2.xml")


def test_every_sheet_with_the_table_is_read(evals):
    notes = [["Column", "Meaning"], ["input", "the question"]]
    sheets = [HEADER, ["a", "a"]], notes, [["ideal", "input", "note"], ["b", "b"]], [HEADER]
    evals.write("q.xlsx", xlsx(*sheets, [HEADER, ["c", "c"]]))
    line = "model=m eval=exact eval.args.samples_jsonl=q.xlsx eval.args."
    run = evals(line + "group_by=sheet").run
    assert [o["group"] for o in run.data("sample_outcome")] == ["Sheet1", "Sheet3", "Sheet5"]
    assert [m["expected"] for m in evals(line + "records=sheet3").run.data("match")] == ["b"]
    evals.refuses(line + "records=Sheet9", "no sheet Sheet9", "Sheet5")
    evals.write("q.xlsx", xlsx([HEADER, ["a", "a"]], [HEADER, [None, "b"]]))
    evals.refuses(line + "group_by=sheet", "sheet Sheet2, row 2")


def test_sheets_that_are_splits_are_not_mixed(evals):
    book = xlsx([HEADER, ["a", "a"]], [HEADER, ["b", "b"]])
    book = edited(edited(book, b'"Sheet1"', b'"dev"'), b'"Sheet2"', b'"Test"')
    with pytest.raises(InputError, match=r"dev, Test.*records"):
        read(evals.write("q.xlsx", book))


@pytest.mark.parametrize(
    "last",
    [
        ["Total", 5],
        ["Grand total:"],
        ["Total (USD)", "3 kr"],
        ["Razem", "=SUM(B2:B3)"],
        [None, "=SUBTOTAL(109,B2:B3)"],
    ],
)
def test_a_row_of_totals_is_no_sample(evals, last):
    path = evals.write("q.xlsx", xlsx([HEADER, ["a", 2], ["b", 3], last]))
    assert read(path) == [("a", "2"), ("b", "3")]


@pytest.mark.parametrize(
    "rows",
    [
        "a,2\nTotal,Gesamt\n",
        "Total,2\nb,3\n",
        "sum,2\nsum,3\n",
        "a,2\nTotal of 1 and 1?,2\n",
        "95,good\n50,average\n",
    ],
)
def test_a_sample_is_not_taken_for_a_total(evals, rows):
    assert len(read(evals.write("q.csv", "input,ideal\n" + rows))) == 2


def test_totals_are_named_and_a_question_about_a_sum_is_none(evals):
    table = "input,ideal\na,2\nSubtotal,2\nb,3\nTotal,5\nAverage,2.5\n"
    done = evals(evals.samples(table, name="q.csv"))
    assert len(done.run.outcomes) == 2 and "left out (row 3, 5, 6)." in done.err
    book = xlsx([HEADER, ["a", 2], ["b", 3], ["Both?", "=SUM(B2:B3)"]])
    book = edited(book, b"<v />" if b"<v />" in sheet_of(book) else b"<v></v>", b"<v>5</v>")
    assert read(evals.write("q.xlsx", book))[-1] == ("Both?", "5")


def test_a_header_over_two_rows_is_no_sample(evals):
    book = merged([[*HEADER, "about"], [None, None, "topic"], ["a", "b", "c"]], "A1:A2", "B1:B2")
    assert read(evals.write("q.xlsx", book)) == [("a", "b")]


def test_a_sheet_with_one_more_column_is_read_too(evals):
    evals.write("q.xlsx", xlsx([["input"], ["a"]], [["input", "note"], ["b", "c"]]))
    assert len(evals("model=m eval=replies eval.args.samples_jsonl=q.xlsx").run.outcomes) == 2


def test_a_users_own_code_gets_the_total(evals):
    assert len(get_csv(evals.write("q.csv", "item,price\na,2\nTotal,2\n"))) == 2


@pytest.mark.parametrize(("template", "column"), [("numeric", "ideal"), ("checks", "number")])
def test_a_columns_other_rows_show_its_decimal_mark(evals, template, column):
    header = f"input;{column};completion\n"
    evals.write("q.csv", header + "a;1,250;1.25\nb;1,250;1250\nc;1.250;1250\nd;-3,5 €;-3.5\n")
    assert passes(evals, "q.csv", template) == [True, False, True, True]
    evals.write("q.csv", header + "a;1,250;1250\nb;1.250;1.25\nc;3.5;3.5\n")
    assert passes(evals, "q.csv", template) == [True, True, True]
    for number in "1,250", "1.250":
        evals.write("q.csv", header + f"a;{number};1250\nb;7;7\n")
        line = f"model=recorded eval={template} eval.args.samples_jsonl=q.csv"
        evals.refuses(line, "line 2", number, "decimal mark")


def test_a_decimal_comma_stays_as_text(evals):
    evals.write("q.csv", "input;ideal;completion\na;1,250;1,250\n")
    assert passes(evals, "q.csv", "exact") == [True]


def test_only_spaces_outside_the_quotes_are_dropped(evals):
    text = 'input,ideal\n"a, ""b"" , c" ,"x" \n"two ""\n"" , lines"  ,5" \n5" ,y\n'
    wanted = [('a, "b" , c', "x"), ('two "\n" , lines', '5" '), ('5" ', "y")]
    assert read(evals.write("q.csv", text)) == wanted


def test_a_run_from_before_verbatim_keeps_the_numbers_of_its_rows(evals):
    sheets = [HEADER, ["a", "a"], ["Subtotal", 1], ["b", "b"]], [HEADER, ["z", "z"]]
    evals.write("q.xlsx", xlsx(*sheets))
    done = evals("model=m eval=match eval.args.samples_jsonl=q.xlsx eval.args.verbatim=true")
    assert "Sheet2 is not read" in done.err and len(done.run.outcomes) == 3
    config = done.run.config
    del config["eval"]["args"]["verbatim"]
    (done.run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert evals(f"rescore={done.run}").run.outcomes == done.run.outcomes
