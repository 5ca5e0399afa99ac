"""The command of a check as a request, so that a resume or a rescore finds it in the log."""

import re
import shlex
from typing import cast

from evals.core import (
    Backend,
    InputError,
    Reply,
    Request,
    Restart,
    SampleError,
    Trajectory,
    excerpt_of_end,
)
from evals.core.program import CheckCommand, Ending
from evals.core.trajectory import Message, ToolUse
from evals.data.samples import Row
from evals.engine.perform import perform
from evals.engine.scope import at_work
from evals.environments.opening import opened, state_digest
from evals.environments.shell import STRICT, TOOL, Folder, Shell
from evals.prompt.tool_calls import parsed_arguments
from evals.util import jsonio

_BROKEN_PIPE = 128 + 13
#: What bash and Python say of a program that is not installed.
_NOT_INSTALLED = re.compile(
    r"^bash: line \d+: ([\w.+-]+): command not found$|: No module named (pytest)$", re.MULTILINE
)


class CheckCommands:
    """Runs them in the folder that the agent has left, each after those before it."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def validate(self, command: CheckCommand, sample: Row) -> None:
        hidden = self._shell.files(command.files, sample).folder
        shown = self._shell.files(sample.get("files"), sample).folder
        if hidden and shown and hidden.is_relative_to(shown):
            raise InputError(
                f"the agent would see the check's files, since {command.files} is in the row's "
                "own. Move that folder out."
            )

    async def __call__(self, command: CheckCommand, sample: Row, episode: Trajectory) -> Ending:
        memory, files = at_work()[1].memory, self._shell.files
        if id(self) not in memory:
            digest = jsonio.digest([self._shell.start_of(sample), episode.messages, state_digest()])
            memory[id(self)] = _Grader(self._shell, sample, episode, digest)
        grader = cast(_Grader, memory[id(self)])
        grader.waiting.append(command)
        # What a command finds depends on the episode, and on each command before it.
        own = [command.text, command.timeout, files(command.files, sample).digest]
        grader.digest = jsonio.digest([grader.digest, own])
        request = Request("helper", "command", grader.digest, is_stateful=True)
        details = (await perform(request, grader, None)).details
        return Ending(details["ending"], details["reason"])

    def names_in(self, files: object, sample: Row) -> frozenset[str]:
        return self._shell.files(files, sample).names


def _strict(script: str) -> str:
    """`bash -e` goes on after `a && b` if `a` fails, but not after an `eval` of that."""
    if "&&" not in script or "\n" not in script.strip():
        return script
    return f"""
_part=
while IFS= read -r -u 9 _line; do
  _part+=$_line$'\\n'
  [[ $_line == *\\\\ || $(bash -n <<< "$_part" 2>&1) ]] || {{ eval "$_part" 9<&-; _part=; }}
done 9<<< {shlex.quote(script)}
eval "$_part"
"""


class _Grader(Backend):
    """The back end of one sample's commands."""

    def __init__(self, shell: Shell, sample: Row, episode: Trajectory, digest: str) -> None:
        self._shell, self._sample, self._episode, self.digest = shell, sample, episode, digest
        #: Those that the folder has not seen: the latest, and any that a log has answered.
        self.waiting: list[CheckCommand] = []

    async def send(self, request: Request) -> Reply:
        (run, trial), shell = at_work(), self._shell
        if trial.behind:
            raise Restart("resumed", "Its episode was interrupted.", 2)
        try:
            await shell.try_out()
        except InputError as error:
            raise SampleError("sandbox", str(error)) from None
        if not (folder := cast(Folder, await opened(shell))).has_ended:
            run.warn("A command is not in the saved log, so each folder is built again to run it.")
            await self._rebuild(folder)
        while self.waiting:
            command = self.waiting.pop(0)
            # The agent may have filled its disk.
            await folder.move_to(await shell.start(room=2))
            await folder.put(shell.files(command.files, self._sample))
            ran = await folder.run(_strict(command.text), command.timeout, STRICT)
        # A test runner's rules would take most of the room.
        said = excerpt_of_end(re.sub(r"([=_^-])\1{3,}", "", ran.output), 300)
        found = _NOT_INSTALLED.search(ran.output) if ran.code else None
        missing = found and (found[1] or found[2])
        if missing and missing in re.findall(r"[\w.+-]+", command.text):
            cure = "Add it to environment.args.programs, with rescore=."
            problem = f"The check needs {missing}, which the sandbox does not have. {cure}"
            raise SampleError("sandbox", problem, needs_rescore=True)
        if ran.code == _BROKEN_PIPE and "|" in command.text:
            problem = "A program in the check's pipe was cut off, as by `head` or `grep -q`."
            cure = "Have the last one read all its input, and use rescore=."
            raise SampleError("bad_check", f"{problem} {cure}", needs_rescore=True)
        ending = Ending("passed", None)
        if ran.code or ran.limit:
            reason = f"{shell.ending_of(ran, command.timeout)} {said}".rstrip()
            ending = Ending("timed_out" if ran.limit == "time" else "failed", reason)
        data = {"command": command.text, "ending": ending.kind, "reason": ending.reason}
        return Reply([], details=data | {"seconds": ran.seconds}, event_type="command")

    async def _rebuild(self, folder: Folder) -> None:
        if at_work()[0].options.models["model"].api == "command":
            await folder.session.ask("restore", state=self._episode.state)
        for part in (part for each in self._episode.messages for part in Message(each).parts):
            if isinstance(part, ToolUse) and part.name == TOOL:
                try:
                    arguments = parsed_arguments(part.arguments)
                except ValueError:
                    continue
                await folder.call(TOOL, arguments, 0)
        if jsonio.digest(await folder.state()) != state_digest():
            raise SampleError(
                "not_rebuilt",
                "The folder could not be built again as the agent left it, so the new command "
                "cannot be run. Use rerun= to ask the agent again.",
            )
