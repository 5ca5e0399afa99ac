"""The page of `evals report` in Chromium and Firefox."""

import shutil

import pytest

from tests.support import pages
from tests.support.server import echo

pytestmark = pytest.mark.heavy

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Every connection goes to a closed port on loopback, and no name is looked up.
FIREFOX_OFFLINE = {
    "network.proxy.type": 1,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.dns.disabled": True,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": 9 for scheme in ("http", "ssl")},
}
# The lowest contrast, by WCAG's formula, between any visible text and what is behind it.
LOWEST_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((byte) => byte / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, channel) => sum + c * [0.2126, 0.7152, 0.0722][channel], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((node) => node.checkVisibility() && hasText(node))
    .map((node) => luminance(getComputedStyle(node).color) / luminance(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    from playwright.sync_api import sync_playwright

    names = (request.param + ending for ending in ("", "-browser", "-esr"))
    executable = next(filter(None, map(shutil.which, names)), None)
    assert executable, f"These tests need {request.param} on PATH."
    options = {"args": OFFLINE}
    if request.param == "firefox":
        # Its theme cannot be switched from outside, so it is dark throughout.
        dark = {"layout.css.prefers-color-scheme.content-override": 0}
        options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_OFFLINE | dark}
    with sync_playwright() as playwright:
        yield playwright[request.param].launch(executable_path=executable, **options)


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def visit(evals, tab):
    """Open the page of some runs. It must load nothing else, and log no error."""
    problems = []
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("request", lambda r: "/page.html" in r.url or problems.append(r.url))
    yield lambda runs: tab.goto(pages.Page(evals, runs).path.as_uri())
    assert problems == []


def questions(tab):
    return tab.locator(".question .clamped").all_inner_texts()


def press(tab, name):
    tab.get_by_role("button", name=name).click()


def fragment(tab):
    return tab.evaluate("location.hash")


def go_back(tab):
    tab.evaluate("new Promise((done) => { onhashchange = () => done(); history.back(); })")


def reopen(tab, ending=None):
    """As someone does who was sent the address."""
    address = tab.evaluate("location.href")
    tab.goto("about:blank")
    tab.goto(address.partition("#")[0] + ending if ending else address)


def is_on_screen(locator):
    top = "node => node.getBoundingClientRect().top / innerHeight"
    return 0 <= locator.evaluate(top) < 1


def open_row(tab, number):
    row = tab.locator(".sample").nth(number)
    row.locator("summary").first.click()
    row.locator(".columns").wait_for()
    return row


def test_filters_search_and_pages(evals, tab, visit):
    visit(pages.flipped(evals).sweep)
    assert tab.locator(".headline").inner_text() == "B is better than A."
    filters = tab.locator("#filters button")
    assert filters.all_inner_texts() == [
        "All 60",
        "Broken 1",
        "Fixed 8",
        "Wrong in B 2",
        "Errors 1",
    ]
    first_page = questions(tab)
    press(tab, "Next")
    assert tab.get_by_role("status").inner_text() == "51 to 60 of 60"
    assert len({*first_page, *questions(tab)}) == 60
    for name, numbers in ("Fixed", range(8)), ("Errors", [10]), ("Wrong", [8, 9]):
        press(tab, name)
        assert questions(tab) == [f"Say w{n}." for n in numbers]
    tab.get_by_role("searchbox").fill('"NO IDEA" nine')
    assert questions(tab) == ["Say w9."]
    assert filters.all_inner_texts()[:2] == ["All 1", "Broken 0"]
    left, right = open_row(tab, 0).locator(".reply .text").all()
    assert (left.inner_text(), right.inner_text()) == ("No idea", "Nine")
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    tab.get_by_role("searchbox").fill("(.*")
    assert tab.get_by_role("status").inner_text().startswith("No sample matches.")


def test_the_keyboard_is_enough(evals, tab, visit):
    visit(pages.scripted(evals, 3, old={1: "No", 2: "No"}, new={}).sweep)
    for key in "Tab", "Enter", "Tab", "Tab", "Tab", "Space":
        tab.keyboard.press(key)
    assert questions(tab) == ["Say w1.", "Say w2."]
    tab.keyboard.type("/w2")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    tab.locator(".columns").wait_for()
    assert tab.locator(".reply .text").all_inner_texts() == ["No", "w2."]


def test_a_view_can_be_sent_and_back_undoes_each_step(evals, tab, visit):
    visit(pages.flipped(evals).sweep)
    press(tab, "Fixed")
    tab.get_by_role("searchbox").press_sequentially("say w3")
    open_row(tab, 0)
    assert fragment(tab) == "#filter=fixed&search=say+w3&sample=match.dev.3"
    go_back(tab)
    assert (questions(tab), tab.locator(".sample[open]").count()) == (["Say w3."], 0)
    go_back(tab)
    assert (len(questions(tab)), tab.get_by_role("searchbox").input_value()) == (8, "")
    go_back(tab)
    assert (fragment(tab), len(questions(tab))) == ("", 50)

    reopen(tab, "#filter=fixed&search=say+w3&sample=match.dev.3")
    assert tab.locator("[aria-pressed=true]").inner_text() == "Fixed 1"
    assert tab.get_by_role("searchbox").input_value() == "say w3"
    assert tab.locator(".sample[open] .reply .text").last.inner_text() == "w3."
    reopen(tab, "#sample=match.dev.58")
    assert tab.get_by_role("status").inner_text() == "51 to 60 of 60"
    assert is_on_screen(tab.locator(".sample[open]"))
    reopen(tab, "#view=7&filter=constructor&page=-3&sample=%ZZ&search=%20")
    assert tab.get_by_role("status").inner_text() == "1 to 50 of 60"


def test_a_group_that_fell_is_on_the_first_screen_and_filters_the_samples(evals, tab, visit):
    runs = pages.level_total(evals)
    for width, height in (390, 700), (1280, 720):
        tab.set_viewport_size({"width": width, "height": height})
        visit(runs)
        assert is_on_screen(tab.get_by_text("topic=refunds may be worse"))
    assert is_on_screen(tab.locator(".groups tbody tr").first)
    tab.locator(".groups tbody td").first.click()
    assert fragment(tab) == "#view=0&group=refunds"
    assert tab.locator("#filters button").all_inner_texts()[:3] == ["All 10", "Broken 3", "Fixed 0"]
    assert is_on_screen(tab.locator(".sample").first)
    press(tab, "In the group refunds")
    assert len(questions(tab)) == 30


def test_search_takes_phrases_any_quotes_errors_and_ids(evals, tab, visit):
    visit(pages.troubled(evals))
    for query, ids in {
        "don't know": "T-2",
        "“DON’T KNOW”": "T-2",
        "first, add": "T-3",
        "is 0": "T-0",
        "region is closed": "T-4",
        "bad_request": "T-4",
        "t-1": "T-1",
        '"know don"': "",
    }.items():
        tab.get_by_role("searchbox").fill(query)
        assert " ".join(tab.locator(".row-id").all_inner_texts()) == ids, query
        assert tab.locator("#by-words").is_hidden()
    tab.get_by_role("searchbox").fill("know don")
    assert tab.locator("#rows mark").all_inner_texts() == ["don", "know"]
    assert tab.locator("#by-words").is_visible()


def test_truncated_unread_and_failed_samples_have_filters(evals, tab, visit):
    visit(pages.troubled(evals))
    for name, ids in ("Truncated", ["T-3"]), ("Unread", ["T-2", "T-3"]), ("Errors", ["T-4"]):
        press(tab, name)
        assert tab.locator(".row-id").all_inner_texts() == ids
    assert "What is 4 + 0?" in questions(tab)[0]
    assert tab.locator(".why").inner_text() == "bad_request: HTTP 400: The region is closed."


def test_a_long_prompt_is_shown_whole(evals, tab, visit):
    for name in "first", "last":
        evals.write(f"{name}.txt", "Be kind.\n" * 80 + f"The {name} rule.")
    visit(evals(f"-m {evals.samples(1)} eval.args.system_prompt=first.txt,last.txt").sweep)
    assert tab.locator(".changes mark").all_inner_texts() == ["first", "last"]
    hidden = "nodes => nodes.map((node) => node.scrollHeight - node.clientHeight)"
    assert max(tab.locator(".changes .text").evaluate_all(hidden)) < 5


def test_a_check_leads_to_the_rows_that_fail_it(evals, tab, visit):
    visit(pages.of_an_application(evals))
    tab.get_by_role("link", name="contains").click()
    assert tab.locator(".row-id").all_inner_texts() == ["T-1"]
    shown = [
        " ".join(text.split()) for text in open_row(tab, 0).locator(".check").all_inner_texts()
    ]
    assert shown == [
        'failed contains, turn 2 The reply lacks "5 days".',
        "passed tools_called, turn 2",
    ]


def test_versus_shows_both_replies_and_where_the_judge_wavered(evals, tab, visit):
    visit(pages.of_versus(evals))
    filters = tab.locator("#filters button").all_inner_texts()
    assert filters[1:] == ["A wins 1", "B wins 12", "Ties 2", "Errors 0", "Judge inconsistent 1"]
    tab.get_by_role("link", name="Show the others").click()
    assert tab.locator(".answer .clamped").all_inner_texts() == ["odd", "even"]


def test_a_sweep_shows_one_comparison_at_a_time(evals, tab, visit):
    visit(pages.scripted(evals, 8, a={0: "No"}, b={}, c=dict.fromkeys(range(8), "No")).sweep)
    headline = tab.locator(".verdict h2:visible")
    assert headline.inner_text().startswith("Undecided")
    tab.get_by_role("link", name="c (B)").click()
    assert headline.inner_text() == "B is worse than A."
    press(tab, "Broken 7")
    tab.get_by_role("combobox").select_option(index=0)
    assert questions(tab) == []


def test_each_repeat_can_be_read(evals, server, tab, visit):
    server.respond = lambda request: echo(request) if request.seen else "No"
    visit(evals(evals.samples(1) + " repeats=3 concurrency=1").run)
    reply = open_row(tab, 0).locator(".reply .text")
    assert reply.inner_text() == "No"
    press(tab, "Repeat 2")
    assert reply.inner_text() == "w0."


def test_a_broken_episode_marks_where_b_parts_from_a(evals, tab, visit):
    right, wrong = ([pages.MARKUP[1], ("refund", {"order": 7, "amount": n}), "OK"] for n in (20, 9))
    visit(f"{pages.at_the_shop(evals, right, right)} {pages.at_the_shop(evals, right, wrong)}")
    row = open_row(tab, 0)
    assert row.locator(".parting .number").all_inner_texts() == ["4", "4"]
    assert row.locator(".contrasts dt").all_inner_texts() == ["step", "amount", "orders.7.refunded"]
    assert row.locator("img").count() == 0 and tab.evaluate(LOWEST_CONTRAST) >= 4.5
    row.get_by_role("button", name="Repeat 1").last.click()
    assert row.locator(".parting").count() == 1


def test_tool_calls_and_images_show_and_nothing_is_fetched(evals, other_server, tab, visit):
    visit(pages.with_tools_and_images(evals, f"{other_server.address}/cat.png"))
    row = open_row(tab, 0)
    assert row.locator("img").evaluate("image => image.decode().then(() => image.width)") == 120
    assert row.locator(".call .text").all_inner_texts() == [
        'add({"a": 2})',
        'add({"a": 2, "b": 3})',
    ]
    assert row.locator(".result .text").inner_text() == "5"
    assert f"{other_server.address}/cat.png" in row.inner_text()
    assert other_server.connections == 0


def test_markup_shows_as_text(evals, tab, visit):
    visit(" ".join(map(str, pages.with_markup(evals))))
    shown = [open_row(tab, n).locator(".reply .text").last.inner_text() for n in range(5)]
    assert shown == [*pages.MARKUP[:4], r"\x1b[31mred\x1b]0;title\x07 \x9b2J \u202egnorw"]
    assert tab.locator("main img, main script").count() == 0
    assert tab.title().endswith("evals report")
    for name in shown:
        tab.locator(".groups").get_by_role("link", name=name, exact=True).click()
        assert tab.locator(".row-id").all_inner_texts() == [name]


def test_the_policy_stops_a_script_or_an_image_that_is_added_to_the_file(evals, other_server, tab):
    page = pages.Page(evals, evals("").run)
    added = f'{pages.MARKUP[0]}<img src="{other_server.address}/seen.png"><main>'
    page.path.write_text(page.source.replace("<main>", added), "utf-8")
    tab.goto(page.path.as_uri())
    assert tab.title().endswith("evals report") and questions(tab)
    assert other_server.requests == []


def test_it_fits_a_phone_and_is_legible_in_light_and_dark(evals, browser, tab, visit):
    long = "unbroken" * 40
    models = {"a": {0: long}, "b": {1: "No"}, long: {}}
    backgrounds = set()
    schemes = ["light", "dark"] if browser.browser_type.name == "chromium" else ["dark"]
    tab.set_viewport_size({"width": 340, "height": 700})
    for runs in (
        pages.scripted(evals, 3, **models).sweep,
        pages.flipped(evals).sweep,
        pages.judged(evals),
        pages.level_total(evals),
        pages.priced_suite(evals),
        pages.of_an_application(evals),
        pages.of_versus(evals),
    ):
        visit(runs)
        open_row(tab, 0)
        tab.evaluate("document.querySelector('.run').open = true")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 340
        for scheme in schemes:
            if schemes[1:]:
                tab.emulate_media(color_scheme=scheme)
            assert tab.evaluate(LOWEST_CONTRAST) >= 4.5
            backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == len(schemes)


def test_of_20000_samples_one_page_is_drawn_and_all_are_searched(evals, tab, visit):
    events = [(n, "match", {"correct": n % 4 > 0, "sampled": f"<{n}>"}) for n in range(20_000)]
    visit(pages.foreign_log(evals, "large", events, {"accuracy": 0.75}))
    press(tab, "Wrong 5,000")
    assert tab.locator(".sample").count() == 50
    tab.get_by_role("searchbox").fill("<19996>")
    assert questions(tab) == ["old.dev.19996"]


def test_a_row_shows_its_id_and_the_check_that_it_failed(evals, visit, tab):
    rows = [
        {"id": "<b>T-1", "input": "Say a", "contains": "<i>z"},
        {"input": "Say b", "equals": "b"},
    ]
    visit(evals(evals.samples(rows, "checks")).run)
    assert tab.locator(".row-id").all_inner_texts() == ["<b>T-1"]
    assert tab.locator(".why").all_inner_texts() == ['contains: The reply lacks "<i>z".']
    tab.locator("#search").fill("lacks")
    assert tab.locator(".sample").count() == 1


def ids(tab, rows=".sample"):
    return tab.locator(f"{rows} .row-id").all_inner_texts()


def test_a_sweep_names_the_advised_sides_and_searches_only_the_samples(evals, tab, visit):
    visit(pages.judged_sweep(evals, **pages.CLOSE_RACE))
    sides = tab.locator(".sides:visible").inner_text().split()
    assert sides == ["A", "model=gpt-3.5-turbo", "B", "model=gpt-4"]
    for shared in "polite", "smile":
        tab.get_by_role("searchbox").fill(shared)
        assert tab.get_by_role("status").inner_text().startswith("No sample matches.")
    press(tab, "Fixed")
    tab.get_by_role("searchbox").fill("hard to say")
    assert tab.get_by_role("status").inner_text() == "The filters hide 1 matching sample."
    press(tab, "Clear the filters")
    assert ids(tab) == ["T-19"]
    row = open_row(tab, 0)
    assert row.locator(".break").count() == 2
    assert row.get_by_role("link").get_attribute("href") == "#view=1&sample=T-19"


def paste(tab, ending):
    tab.evaluate("scrollTo(0, 0)")
    pasting = "new Promise((done) => { onhashchange = () => done(); location.hash = ending; })"
    tab.evaluate(f"(ending) => {pasting}", ending)


def test_a_link_leads_to_its_own_row(evals, tab, visit):
    rows = [{"id": f"T {n}&", "input": f"Say w{n}.", "ideal": f"w{n}."} for n in range(60)]
    rows[1]["id"] = rows[2]["id"] = "twin"
    rows[3]["id"] = "match.dev.4"
    del rows[5]["id"]
    visit(evals(evals.samples(rows)).run)
    links = [open_row(tab, n).get_by_role("link").get_attribute("href") for n in range(6)]
    names = ["T+0%26", "match.dev.1", "match.dev.2", "match.dev.3", "T+4%26", "match.dev.5"]
    assert links == [f"#sample={name}" for name in names]
    for ending, opened in {
        "sample=T+58%26": ["T 58&"],
        "sample=match.dev.4&sample=match.dev.45": ["T 4&", "T 45&"],
        "sample=twin": ["twin", "twin"],
    }.items():
        paste(tab, ending)
        assert ids(tab, ".sample[open]") == opened
        assert is_on_screen(tab.locator(".sample[open] .row-id").last)
    open_row(tab, 40)
    reopen(tab)
    assert is_on_screen(tab.get_by_text("T 40&"))
    paste(tab, "sample=gone")
    assert is_on_screen(tab.get_by_text("No sample here has the id gone."))


def test_confirmed_breaks_are_one_click_from_the_verdict(evals, tab, visit):
    evals("demo")
    (sweep,) = evals.path.glob("outputs/demo/outputs/sweeps/*")
    visit(sweep)
    filters = tab.locator("#filters button").all_inner_texts()
    assert filters[1:4] == ["Broken 9", "Fixed 32", "Flaky 1"]
    tab.locator(".cautions li", has_text="9 rows broke").get_by_role("link").click()
    assert len(ids(tab)) == 9 and is_on_screen(tab.locator(".remark").first)
