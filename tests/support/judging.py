"""Two runs with no right answer, and judges of their replies."""

import re

import pytest


def shown(request, part):
    return re.search(rf"(?s)<{part}(-\w+)?>\n(.*?)\n</{part}\1?>", request.messages[0]["content"])[
        2
    ]


def liking(word):
    """A judge that prefers the reply that has this word."""

    def judge(request):
        first, second = (word in shown(request, f"{side}_reply") for side in ("first", "second"))
        verdict = "TIE" if first == second else "FIRST" if first else "SECOND"
        return f"The first is fine.\nVerdict: {verdict}"

    return judge


@pytest.fixture
def two_runs(evals, server):
    """Call it for runs of `alpha` and `beta`. `beta` is warm, but for the first `same` rows."""

    def runs(rows=60, same=0, more=""):
        def answer(request):
            n = int(request.text.split()[-1])
            is_warm = request.body["model"] == "beta" and n >= same
            return f"=A warm, long poem {n}" if is_warm else f"A poem {n}"

        server.respond = answer
        rows = [{"id": f"r{n}", "input": f"Write poem {n}", "kind": n % 2} for n in range(rows)]
        line = evals.samples(rows, "replies").replace("model=m", "-m model=alpha,beta")
        found = evals(f"{line} {more}").runs
        server.requests.clear()
        return found

    return runs
