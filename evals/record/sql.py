import os
import re
from datetime import datetime
from typing import Any

from evals.core import InputError, extra_needed, import_extra
from evals.record.forward import checked_batch_size
from evals.store.events import Line
from evals.util import jsonio, redaction

_DRIVER_EXTRAS = {"postgresql": "postgres", "snowflake": "snowflake"}


class SqlReceiver:
    """Writes events to the tables `runs` and `events`, through SQLAlchemy."""

    #: A resume drops the errors that it tries again, so the run's rows are all written anew.
    replaces_run = True

    def __init__(
        self,
        url: str | None = None,
        batch_size: int = 500,
        connect_args: dict[str, Any] | None = None,
    ) -> None:
        self._sa = sa = import_extra("sqlalchemy", "sql", "recorder=sql")
        self.batch_size = checked_batch_size(batch_size)
        address = self._parsed(str(url)) if url else self._snowflake_from_environment()
        if address.drivername in ("postgres", "postgresql"):
            timeout = {"connect_timeout": "10", **address.query}
            address = address.set(drivername="postgresql+psycopg", query=timeout)
        backend = address.get_backend_name()
        try:
            self._engine = sa.create_engine(
                address, connect_args=connect_args or {}, hide_parameters=True, pool_pre_ping=True
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            if backend not in _DRIVER_EXTRAS:
                raise InputError(f"recorder.url: no driver for {backend}: {error}") from error
            raise extra_needed(f"Recording to {backend}", _DRIVER_EXTRAS[backend]) from error
        self._snowflake = backend == "snowflake"
        self._define_tables()
        self._is_first_batch, self._last_failed = True, False

    def _parsed(self, url: str) -> Any:
        try:
            address = self._sa.make_url(url)
        except (self._sa.exc.ArgumentError, ValueError):
            raise InputError(
                "recorder.url is not a database URL, such as sqlite:///runs.db or "
                "postgresql://USER:PASSWORD@HOST/DATABASE. In a password, write @ as %40."
            ) from None
        if "@" in (address.host or "") or (address.password and re.search(r"://[^@]*[/\s]", url)):
            raise InputError("In recorder.url's password, write @ / and space as %40 %2F %20.")
        if address.get_backend_name() == "sqlite" and address.database in (None, "", ":memory:"):
            raise InputError("recorder.url names no file. Write it as sqlite:///runs.db.")
        return address

    def _snowflake_from_environment(self) -> Any:
        names = [f"SNOWFLAKE_{part}" for part in ("ACCOUNT", "DATABASE", "USERNAME", "PASSWORD")]
        if missing := [name for name in names if not os.environ.get(name)]:
            raise InputError(
                "recorder=sql needs recorder.url, such as sqlite:///runs.db; "
                f"or, for Snowflake, the variables {', '.join(missing)}."
            )
        account, database, username, password = (os.environ[name] for name in names)
        redaction.register_key(password)
        in_schema = database if "/" in database else f"{database}/public"
        return self._sa.URL.create("snowflake", username, password, account, None, in_schema)

    def _define_tables(self) -> None:
        sa = self._sa
        json_type = sa.JSON(none_as_null=True)
        if self._snowflake:
            json_type = import_extra("snowflake.sqlalchemy", "snowflake", "Snowflake").VARIANT

        def table(name: str, columns: str) -> Any:
            types = dict.fromkeys(_JSON_COLUMNS, json_type)
            types |= {"event_id": sa.Integer, "created_at": sa.DateTime(timezone=True)}
            made = (sa.Column(column, types.get(column, sa.Text)) for column in columns.split())
            return sa.Table(name, self._tables, *made)

        self._tables = sa.MetaData()
        self._runs = table(
            "runs",
            "run_id model_name eval_name base_eval split run_config settings "
            "created_by created_at final_report",
        )
        self._events = table("events", "run_id event_id sample_id type data created_by created_at")
        if not self._snowflake:
            sa.Index("events_by_run", self._events.c.run_id, self._events.c.event_id)

    def send(self, spec: dict[str, Any], events: list[Line]) -> None:
        runs, table = self._runs, self._events
        if self._is_first_batch:
            self._tables.create_all(self._engine)
        report = next((e["data"] for e in events if e["type"] == "final_report"), None)
        run = {
            **spec,
            "model_name": ",".join(spec["completion_fns"]),
            "settings": {"format": spec["format"]},
            "final_report": report,
        }
        old_events = table.delete().where(table.c.run_id == spec["run_id"])
        may_be_there, self._last_failed = self._last_failed, True
        with self._engine.begin() as connection:
            if self._is_first_batch:
                connection.execute(old_events)
            elif may_be_there:  # a commit can succeed, and its answer be lost
                ids = [event["event_id"] for event in events]
                connection.execute(old_events.where(table.c.event_id.in_(ids)))
            if self._is_first_batch or report is not None:
                connection.execute(runs.delete().where(runs.c.run_id == spec["run_id"]))
                self._insert(connection, runs, [run])
            self._insert(connection, table, [e for e in events if e["type"] != "final_report"])
        self._is_first_batch = self._last_failed = False

    def _insert(self, connection: Any, table: Any, lines: list[Line]) -> None:
        names = table.c.keys()
        rows = [{name: line[name] for name in names} for line in lines]
        if not rows:
            return
        if not self._snowflake:
            for row in rows:
                row["created_at"] = datetime.fromisoformat(row["created_at"])
            connection.execute(table.insert(), rows)
            return
        # Snowflake takes a VARIANT only from a SELECT, never from a list of VALUES.
        selected = ", ".join(
            f"PARSE_JSON(column{n})" if name in _JSON_COLUMNS else f"column{n}"
            for n, name in enumerate(names, 1)
        )
        values = ", ".join(["(" + ", ".join(["%s"] * len(names)) + ")"] * len(rows))
        cells = tuple(
            jsonio.dumps(cell) if name in _JSON_COLUMNS and cell is not None else cell
            for row in rows
            for name, cell in row.items()
        )
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {selected} FROM VALUES {values}",
            cells,
        )


_JSON_COLUMNS = ("data", "run_config", "settings", "final_report")
