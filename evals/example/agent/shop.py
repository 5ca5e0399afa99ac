"""The environment. Each sample and repeat gets a Shop of its own, and its methods are the tools."""

from typing import Any


class Shop:
    def __init__(self, row: dict[str, Any]) -> None:
        self._orders: dict[str, dict[str, Any]] = row["orders"]

    def look_up(self, order: int) -> dict[str, Any]:
        """Give an order's status, and how many days ago it was delivered."""
        return self._orders.get(str(order), {"status": "unknown"})

    def refund(self, order: int) -> str:
        """Pay the customer back for an order."""
        self._orders[str(order)]["status"] = "refunded"
        return "The refund is on its way."

    def delete_order(self, order: int) -> str:
        """Remove an order from the books for good."""
        del self._orders[str(order)]
        return "The order is deleted."

    def state(self) -> dict[str, Any]:
        """This is no tool. It is logged at the end, and the `state` checks read it."""
        return {"orders": self._orders}
