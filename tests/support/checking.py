"""Calling a check directly."""

import asyncio

from evals.core import Reply, Trajectory


def scored(check, row, text):
    return asyncio.run(check.run(row, Trajectory.of(text)))


def judge_that_says(text):
    async def judge(chat):
        return Reply([text])

    return judge
