"""Long episodes in which any lost or doubled step shows in the final state."""

import random
import re

from tests.support.server import calling

BANK = (
    "environment=python/bank:Bank user_model=saver eval=checks "
    "eval.args.samples_jsonl=savers.jsonl eval.args.max_user_turns=1000"
)
SOURCE = """
class Bank:
    def __init__(self, row):
        self._balance = row["opening"]

    def deposit(self, amount: int) -> int:
        self._balance += amount
        return self._balance

    def state(self):
        return {"balance": self._balance}
"""


def savers(count, turns):
    """Saver n pays in n, n + 1 and so on."""
    return [
        {
            "id": n,
            "persona": f"Saver {n}, {turns} turns.",
            "opening": n,
            "checks": [{"state": {"balance": n + sum(range(n, n + turns))}}, {"max_steps": turns}],
        }
        for n in range(count)
    ]


def is_careless(model, saver):
    return random.Random(saver).random() < {"teller": 0.2, "trainee": 0.6}[model]


def respond(request):
    model, messages = request.body["model"], request.messages
    if model == "saver":
        saver, turns = map(int, re.search(r"Saver (\d+), (\d+)", messages[0]["content"]).groups())
        done = len(messages) // 2 - 1
        return f"Pay in {saver + done}." if done < turns else "###STOP###"
    if messages[-1]["role"] == "tool":
        return f"You have {request.text}."
    saver, amount = (int(re.search(r"\d+", m["content"])[0]) for m in (messages[0], messages[-1]))
    is_slip = amount == saver + 1 and is_careless(model, saver)
    return calling(("deposit", {"amount": amount + is_slip}))
