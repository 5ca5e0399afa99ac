"""The rows that are a conversation with a simulated user."""

from evals.core import BadPart, InputError
from evals.data.samples import Row, is_blank, written
from evals.engine.run_state import RunState


class Personas:
    """With no model to play it and no environment, a persona may be data."""

    def __init__(self, run: RunState, *, has_user: bool, has_template: bool) -> None:
        self._run, self._has_user, self._has_template = run, has_user, has_template

    def of(self, sample: Row) -> str | None:
        is_played = self._has_user and not is_blank(sample.get("persona"))
        return written(sample["persona"]) if is_played else None

    def opens_itself(self, sample: Row) -> bool:
        """False if it is the user who writes the first message."""
        return self._has_template or not is_blank(sample.get("input")) or not self.of(sample)

    def validate(self, sample: Row, *, is_data: bool) -> None:
        has_persona, has_turns, has_input = (
            not is_blank(sample.get(name)) for name in ("persona", "turns", "input")
        )
        asks = has_turns or has_input or self._has_template
        if self._has_user:
            if not (has_persona or asks):
                raise InputError("the row has neither a 'persona' nor an 'input'.")
            if has_persona and has_turns:
                raise BadPart("a row has either 'persona' or 'turns', not both.", ("turns",))
            if has_persona and self._run.guards.preview:
                self._run.warn("The estimate has only the first turn of each conversation.")
        elif has_persona and (not asks or (self._run.environment and not is_data)):
            raise InputError("a row with a persona needs a model to play it: add user_model=MODEL.")
        elif has_persona and not is_data:
            where = getattr(sample, "where", "A sample")
            self._run.warn(f"{where}: nobody plays its persona. Add user_model=MODEL.", "persona")
