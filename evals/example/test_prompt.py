"""A gate for pytest. It fails until new_prompt.txt gets back the two facts about refunds."""

import os

import evals

#: As on the command line. For a real model, set OPENAI_API_KEY and write "model=gpt-6-luna".
SETTINGS = "model=python/toy_bot:answer"
CASES = "cases.csv"


def test_the_new_prompt_is_no_worse_on_any_topic() -> None:
    old, new = (
        evals.run(f"{SETTINGS} eval.args.system_prompt={age}_prompt.txt label={age}", data=CASES)
        for age in ("old", "new")
    )
    # On GitHub, the verdict also appears on the job's summary page.
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    evals.compare(old, new, by="topic", confirm=True, limit=3, markdown=summary).check()
