"""A shop as an environment, and scripted models for its agent and its customer."""

import json
import re
import sqlite3

from tests.support.server import calling

SHOP = "environment=python/tests.support.shop:Shop"
PERSONA = "You bought order {} and want your money back."


class Shop:
    def __init__(self, row):
        self.orders, self.refunds = row["orders"], 0
        # It works only on the thread that opened it.
        self._database = sqlite3.connect(":memory:")

    def look_up(self, order: int) -> dict:
        """Find an order."""
        self._database.execute("SELECT 1")
        return self.orders[str(order)]

    async def refund(self, order: int, reason: str = "late") -> str:
        """Pay an order back."""
        self.orders[str(order)]["status"] = "refunded"
        self.refunds += 1
        return f"Refund {self.refunds} is made."

    def delete_order(self, order: int) -> None:
        del self.orders[str(order)]

    def state(self):
        return {"orders": self.orders, "refunds": self.refunds}

    def close(self):
        self._database.close()


def case(order=7, *checks, **fields):
    outcome = {"state": {f"orders.{order}.status": "refunded", "refunds": 1}}
    row = {"id": f"order-{order}", "persona": PERSONA.format(order)}
    row["orders"] = {str(order): {"status": "delivered"}}
    return row | {"checks": list(checks) or [outcome]} | fields


def tool(name, **arguments):
    return calling((name, arguments))


def customer(request):
    order, heard = re.search(r"order (\d+)", request.messages[0]["content"])[1], request.text
    if "Which order" in heard:
        return f"It is order {order}."
    if "Shall I" in heard:
        return "Yes."
    return "I want my money back." if len(request.messages) == 2 else "Thanks. ###STOP###"


def agent(request):
    last = request.messages[-1]
    if not (found := re.search(r"order (\d+)", json.dumps(request.messages))):
        return "Which order is it?"
    if last["role"] == "tool":
        return "It is done." if "Refund" in last["content"] else "Shall I refund it?"
    return tool("refund" if last["content"] == "Yes." else "look_up", order=int(found[1]))


def cast(request):
    """For the test server. The model's id says which part it plays."""
    parts = {"agent": agent, "customer": customer, "judge": lambda request: "Verdict: PASS"}
    return parts[request.body["model"]](request)
