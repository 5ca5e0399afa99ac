"""Runs whose right and wrong answers a test chooses."""

import pytest

from tests.support.server import failure, reply


def rows(count, **fields):
    return [{"input": f"q{n}", "ideal": "yes", **fields} for n in range(count)]


@pytest.fixture
def run(evals, server):
    """Make a run in which the samples `wrong` are answered wrongly, and `failing` not at all."""

    def make(data=40, wrong=(), failing=(), more="", code=0, served="served"):
        def respond(request):
            number = int(request.text.lstrip("q"))
            if number in failing:
                return failure(400, "context_length_exceeded")
            return reply("no" if number in wrong else "yes", model=served)

        server.respond = respond
        line = evals.samples(rows(data) if isinstance(data, int) else data)
        return evals(f"{line} {more}", code).run

    return make
