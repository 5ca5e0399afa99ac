"""`evals cancel RUN`."""

from evals.cli import terminal
from evals.cli.arguments import Parser
from evals.core import Halt, InputError
from evals.core.model_spec import ModelSpec
from evals.core.spec import RunSpec
from evals.engine.run_state import RunOptions
from evals.models.apis.sender import Sender
from evals.models.batches.queue import service_for
from evals.models.keys import has_moved
from evals.store.batches import BatchRecord, running_in
from evals.store.folder import SWEEP_FILE, job_folders, read_spec
from evals.store.names import locate
from evals.util.event_loop import wait
from evals.util.quoting import command_line


def main(argv: list[str]) -> int:
    parser = Parser("evals cancel", "Cancel the batches that a run or a sweep has at its provider.")
    parser.add_argument("run", metavar="RUN", help="a folder, or the start of an id")
    folder = locate(parser.parse_args(argv).run, "outputs")
    runs = (
        [run for _, run in job_folders(folder) if run]
        if (folder / SWEEP_FILE).is_file()
        else [folder]
    )
    found = [(read_spec(run), running_in(run)) for run in runs]
    try:
        for spec, records in found:
            for record in records:
                if moved := has_moved(spec.provenance, record.address, record.api_key_env):
                    raise InputError(
                        f"{moved} Restore the earlier values of those environment variables to "
                        "cancel the run's batch."
                    )
                terminal.out(wait(_cancel(record, _model_of(record, spec))))
    except Halt as halt:
        terminal.error(str(halt))
        return 1
    if any(records for _, records in found):
        terminal.out(
            "What was finished is billed. To collect it and ask for the rest:\n  "
            + command_line([f"resume={folder}"])
        )
    else:
        terminal.out(f"{folder} has no batch that is running.")
    return 0


def _model_of(record: BatchRecord, spec: RunSpec) -> ModelSpec:
    """The headers of a run's model go only to its own address, since they may hold a secret."""
    own = (m for m in spec.models if (m.name, m.base_url) == (record.model, record.address))
    return ModelSpec.model_construct(
        name=record.model,
        api="messages" if record.api == "messages" else "chat",
        api_key_env=record.api_key_env,
        headers=next((model.headers for model in own), {}),
    )


async def _cancel(record: BatchRecord, spec: ModelSpec) -> str:
    sender = Sender(spec, record.address, "model.base_url", RunOptions())
    sender.validate()
    service = service_for(record.api, sender, spec.timeout)
    if not (record.id or await service.find(record)):
        return "A batch was about to be created, and never was."
    if not record.id:
        return (
            f"The id of a batch was lost. It may be {' or '.join(record.candidates or ())}, but "
            "only the results will show whose that is, so it is not cancelled."
        )
    if (state := await service.state(record.id)).has_ended or state.status == "cancelling":
        return f"The batch {record.id} is {state.status} already."
    await service.cancel(record.id)
    return f"The batch {record.id} is being cancelled."
