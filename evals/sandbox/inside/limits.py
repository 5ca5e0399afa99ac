"""Holding a process to its limits."""

from __future__ import annotations

import contextlib
import os
import resource

MOST_OUTPUT = 16 * 2**20
POLL_SECONDS = 0.02


def leave_root(users: list[int]) -> None:
    """Become the first of them that exists. The limit on processes does not hold for root."""
    for user in users if os.getuid() == 0 else ():
        with contextlib.suppress(OSError):
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)


def set_limits(limits: dict[int, int]) -> None:
    for name, limit in {**limits, resource.RLIMIT_CORE: 0}.items():
        hard = resource.getrlimit(name)[1]
        try:
            resource.setrlimit(name, (limit if hard < 0 else min(limit, hard),) * 2)
        except ValueError:
            # macOS refuses a limit on memory.
            if name != resource.RLIMIT_DATA:
                raise


def processes() -> list[int]:
    names = os.listdir("/proc") if os.path.isdir("/proc") else []
    return [int(name) for name in names if name.isdecimal()]


def memory_of_processes() -> int:
    """In bytes, for all that can be seen from here."""
    pages = 0
    for process in processes():
        with contextlib.suppress(OSError), open(f"/proc/{process}/statm") as file:
            pages += int(file.read().split()[1])
    return pages * resource.getpagesize()
