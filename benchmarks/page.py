"""The page for two large runs: `python -m benchmarks.page`. It needs Playwright and Chromium."""

import json
import random
import shutil
import statistics
import sys

from playwright.sync_api import sync_playwright

from benchmarks.harness import bench
from tests.test_page_in_browser import OFFLINE

SAMPLES = 20_000
EVALS = [sys.executable, "-m", "evals"]


def write_runs(made):
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
    questions = [" ".join(rng.choices(words, k=30)) for _ in range(SAMPLES)]
    for name in "ab":
        with (made.folder / f"{name}.jsonl").open("w") as file:
            for n, question in enumerate(questions):
                reply = " ".join(rng.choices(words, k=74)) + rng.choice([" YES", " NO"])
                row = {"id": n, "input": question, "ideal": "YES", "completion": reply}
                print(json.dumps(row | {"topic": n % 20}), file=file)
        data = f"eval.args.samples_jsonl={name}.jsonl"
        made.timed([*EVALS, "model=recorded", "eval=includes", data, "eval.args.group_by=topic"])


def busy_seconds(browser, address):
    """The time that the page's main thread spends on each step."""
    tab = browser.new_page()
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    steps = {
        "Opening it": lambda: tab.goto(address),
        "Choosing a filter": lambda: tab.click("button[name=fixed]"),
        "Searching for a phrase": lambda: tab.fill("#search", "ta YES"),
        "Searching for three words that are no phrase": lambda: tab.fill("#search", "YES sh dl"),
    }
    spent, before = {}, 0
    for name, step in steps.items():
        step()
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
        spent[name], before = metrics["TaskDuration"] - before, metrics["TaskDuration"]
    tab.close()
    return spent


def main():
    with bench(0) as made, sync_playwright() as playwright:
        write_runs(made)
        cost = made.timed([*EVALS, "report", *made.runs()])
        page = made.folder / "report.html"
        print(f"| File | {page.stat().st_size / 1e6:.0f} MB |")
        print(f"| `evals report` | {cost.seconds:.1f} s, {cost.megabytes:.0f} MB of memory |")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        loads = [busy_seconds(browser, page.as_uri()) for _ in range(3)]
        for step in loads[0]:
            print(f"| {step} | {1000 * statistics.median(each[step] for each in loads):.0f} ms |")


if __name__ == "__main__":
    main()
