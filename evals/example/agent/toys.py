"""A toy agent and a toy customer, which call no model and so need no key.

To test your own agent, replace the body of `agent`. For a real customer, name a model instead.
"""

import re
from typing import Any

Messages = list[dict[str, Any]]


def agent(messages: Messages, environment: Any) -> str:
    """Refund an order, unless the system prompt has a limit in days and the order is past it."""
    said = [message["content"] for message in messages if message["role"] == "user"]
    if not (numbers := re.findall(r"\d+", " ".join(said))):
        return "What is the number of your order?"
    order = int(numbers[-1])
    if said[-1].startswith("Yes"):
        return f"Done. {environment.refund(order)}"
    found, limit = environment.look_up(order), re.search(r"(\d+) days", messages[0]["content"])
    if found["status"] != "delivered":
        return f"Sorry, I cannot refund order {order}, since it is {found['status']}."
    if limit and found["days_ago"] > int(limit[1]):
        return f"Sorry, I cannot refund order {order} after {limit[0]}."
    return f"Shall I refund order {order}?"


def customer(messages: Messages) -> str:
    """The first message holds the persona, and the last is what the agent has just said."""
    persona, heard = messages[0]["content"], messages[-1]["content"]
    if len(messages) == 2:
        return "Hello, I would like my money back."
    if "number" in heard:
        return f"It is {re.findall(r'order [0-9]+', persona)[0]}."
    return "Yes, please." if heard.startswith("Shall I") else "###STOP###"
