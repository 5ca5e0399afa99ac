"""Recorders: console, http, sql and one's own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy

from evals.record import HttpRecorder
from tests.support.server import DROP, Response, echo, failure
from tests.support.workspace import read_jsonl

PASSWORD = "hunter2-sesame"
AWKWARD = "'); DROP TABLE events; -- %s :x ? \\n \\ \"é😀\n"


class Inbox:
    def __init__(self, server):
        self.server, self.batches, self.room = server, [], 10**9
        self.line = f"recorder=http recorder.url={server.address}/events"
        server.respond = self._take

    def _take(self, request):
        if len(self.batches) >= self.room:
            return Response(b"Full up", 503)
        self.batches.append(request.body)
        return Response({})

    @property
    def events(self):
        return [event for batch in self.batches for event in batch]


@pytest.fixture
def inbox(other_server):
    return Inbox(other_server)


def logged(run):
    return [line for line in run.log if "type" in line]


def failing_on(word):
    return lambda request: failure(400) if word in request.text else echo(request)


def assert_password_is_nowhere(evals, *commands):
    assert all(PASSWORD not in done.out + done.err for done in commands)
    for path in evals.path.rglob("*"):
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes(), path


def test_console_prints_events_and_writes_no_file(evals, server):
    server.answer("\x1b[2J")
    done = evals(evals.samples(2) + " recorder=console --json")
    assert done.json["samples"]["scored"] == 2
    assert '.1 match {"correct": false' in done.err
    assert "\x1b" not in done.err
    assert [path.name for path in evals.path.iterdir()] == ["samples.jsonl"]


@pytest.mark.parametrize(
    ("overrides", "phrase"),
    [
        ("recorder=htp", "http"),
        ("recorder=console +recorder.url=x", "takes no recorder.url"),
        ("recorder=http recorder.url=localhost", "recorder.url=http(s)://"),
        ("recorder=http recorder.url=http://me:a/b@127.0.0.1", "%2F"),
        ("recorder=http recorder.url=http://127.0.0.1 recorder.batch_size=0", "from 1"),
        ("recorder=http recorder.url=http://127.0.0.1 recorder.timeout=soon", "seconds"),
        ("recorder=http +recorder.ulr=x", "Closest: url"),
        ("recorder=sql", "SNOWFLAKE_ACCOUNT"),
        ("recorder=sql recorder.url=runs.db", "sqlite:///runs.db"),
        ("recorder=sql recorder.url=sqlite://", "names no file"),
        ("recorder=sql recorder.url=nosuch://127.0.0.1/db", "no driver for nosuch"),
        ("recorder=sql recorder.url=postgresql://me:a@b@127.0.0.1/db", "%40"),
        ("recorder=sql recorder.url=postgresql://me:a/b@127.0.0.1/db", "%2F"),
    ],
)
@pytest.mark.in_process
def test_a_bad_recorder_is_refused_before_anything_is_sent(evals, overrides, phrase):
    evals.refuses(f"{evals.samples(1)} {overrides}", phrase)


@pytest.mark.in_process
def test_http_posts_the_log_in_batches_and_the_report_last(evals, inbox):
    run = evals(f"{evals.samples(5)} {inbox.line} recorder.batch_size=4").run
    *events, last = inbox.events
    assert events == logged(run)
    assert list(map(len, inbox.batches)) == [4, 4, 4, 4]
    assert (last["type"], last["data"]["accuracy"], last["event_id"]) == ("final_report", 1, 15)
    assert run.report["undelivered_events"] == 0


@pytest.mark.in_process
def test_large_events_make_smaller_batches(evals, server, inbox):
    server.answer("x")
    rows = [{"input": str(n) * 300_000, "ideal": "x"} for n in range(5)]
    run = evals(f"{evals.samples(rows)} {inbox.line}").run
    assert inbox.events[:-1] == logged(run)
    assert all(int(r.headers["content-length"]) < 10**6 for r in inbox.server.requests)


@pytest.mark.slow
def test_a_batch_is_tried_again(evals, other_server):
    other_server.respond = lambda request: Response({}) if request.seen else DROP
    run = evals(f"{evals.samples(1)} recorder=http recorder.url={other_server.url}").run
    first, second = other_server.requests
    assert (first.body, run.report["undelivered_events"]) == (second.body, 0)


@pytest.mark.slow
def test_a_failing_receiver_loses_nothing_and_a_resume_delivers_the_rest(evals, server, inbox):
    inbox.room = 1
    line = inbox.line.replace("//", f"//me:{PASSWORD}@")
    done = evals(f"{evals.samples(5)} {line} recorder.batch_size=4")
    assert (done.run.report["status"], done.run.report["undelivered_events"]) == ("complete", 12)
    assert "12 events were not delivered" in done.err and "HTTP 503 Full up" in done.err
    assert inbox.server.requests[0].headers["authorization"].startswith("Basic ")
    inbox.room = 99
    resumed = evals(f"resume={done.run}", env={"RECEIVER": line.partition("url=")[2]})
    assert inbox.events[:-1] == logged(done.run)
    assert (len(server.requests), done.run.report["undelivered_events"]) == (5, 0)
    assert_password_is_nowhere(evals, done, resumed)


@pytest.mark.slow
def test_max_undelivered_fails_the_run_and_a_sweeps_resume_mends_it(evals, inbox):
    inbox.room = 0
    sweep = evals(f"-m {evals.samples(1)} {inbox.line} +recorder.max_undelivered=0.5", code=1)
    inbox.room = 99
    evals(f"resume={sweep.sweep}")
    assert inbox.events[:-1] == logged(sweep.run)


@pytest.mark.in_process
def test_a_new_receiver_gets_the_whole_log(evals, inbox):
    run = evals(f"{evals.samples(2)} {inbox.line}").run
    inbox.batches.clear()
    evals(f"resume={run} recorder.url={inbox.server.address}/new")
    assert inbox.events[:-1] == logged(run)


@pytest.mark.in_process
def test_no_event_id_is_used_twice_across_resumes(evals, server, inbox):
    server.respond = failing_on("w")
    run = evals(f"{evals.samples(2)} {inbox.line}", code=1).run
    server.respond = lambda request: server.hang()
    killed = evals.start(f"resume={run}")
    server.wait_for(3)
    killed.signal(signal.SIGKILL).wait(None)
    server.respond = echo
    evals(f"resume={run}")
    ids = [event["event_id"] for event in inbox.events]
    assert ids == sorted(set(ids))
    assert all(event in inbox.events for event in logged(run))


def test_ctrl_c_ends_the_wait_for_a_receiver_and_leaves_a_report(evals, other_server):
    other_server.respond = lambda request: other_server.hang()
    line = f"{evals.samples(1)} recorder=http recorder.url={other_server.url} recorder.timeout=99"
    command = evals.start(line)
    other_server.wait_for(1)
    run = command.signal(signal.SIGINT).wait(None).run
    assert (run.metrics["accuracy"], run.report["undelivered_events"]) == (1, 4)


def test_a_receiver_of_ones_own(evals):
    evals.write(
        "mine.py",
        "class Types:\n"
        "    batch_size = 2\n"
        "    def __init__(self, path): self.path = path\n"
        "    def send(self, spec, events):\n"
        "        with open(self.path, 'a') as file:\n"
        "            print(spec['label'], *(event['type'] for event in events), file=file)\n",
    )
    evals.write("conf/recorder/mine.yaml", {"name": "mine", "class": "mine:Types", "path": "got"})
    evals(f"{evals.samples(1)} recorder=mine --config-dir conf")
    assert (evals.path / "got").read_text() == "m sampling match\nm sample_outcome final_report\n"


@pytest.mark.slow
def test_record_path_gets_a_copy_and_never_harms_the_log(evals):
    run = evals(evals.samples(1) + " record_path=logs/mine.jsonl").run
    assert read_jsonl(evals.path / "logs/mine.jsonl") == run.log
    evals(f"resume={run} record_path={run}/events.jsonl")
    assert len(run.outcomes) == 1
    assert "Could not copy" in evals(f"resume={run} record_path=samples.jsonl/x").err


def test_the_http_recorder_class_works_outside_a_run(inbox, tmp_path):
    recorder = HttpRecorder(inbox.server.url, {"run_id": "r"}, tmp_path / "log.jsonl")
    with recorder.as_default_recorder("s.dev.0"):
        recorder.record_match(True)
    recorder.record_final_report({"accuracy": 1})
    recorder.close()
    assert [event["type"] for event in inbox.events] == ["match", "final_report"]


def check_database(evals, overrides, query, env=None):
    """A run with an error, then its resume: the tables end up as the log does."""

    def parsed(value):
        return json.loads(value) if isinstance(value, str) else value

    evals.server.respond = failing_on("w")
    rows = [{"input": f"Say {text}", "ideal": text} for text in ("w", AWKWARD, "a\0b")]
    done = evals(f"{evals.samples(rows)} recorder=sql recorder.batch_size=4 {overrides}", code=1)
    assert done.run.report["undelivered_events"] == 0, done.err
    assert len(query("SELECT event_id FROM events")) == len(logged(done.run))
    evals.server.respond = echo
    resumed = evals(f"resume={done.run}", env=env)
    stored = query("SELECT event_id, sample_id, type, data FROM events ORDER BY event_id")
    assert [(*row[:3], parsed(row[3])) for row in stored] == [
        (e["event_id"], e["sample_id"], e["type"], e["data"]) for e in logged(done.run)
    ]
    (run,) = query("SELECT run_id, model_name, base_eval, final_report, run_config FROM runs")
    assert tuple(run[:3]) == (done.run.folder.name, "m", "match")
    assert parsed(run[3])["accuracy"] == 1
    assert PASSWORD not in str(run[4])
    assert_password_is_nowhere(evals, done, resumed)


def querying(url, **options):
    def query(text):
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **options)
        with engine.connect() as connection:
            return connection.exec_driver_sql(text).all()

    return query


@pytest.mark.slow
def test_sqlite(evals):
    query = querying(f"sqlite:///{evals.path}/runs.db")
    check_database(evals, "recorder.url=sqlite:///runs.db", query)


@pytest.mark.slow
def test_a_database_that_was_out_of_reach_is_filled_by_a_resume(evals):
    done = evals(f"-m {evals.samples(2)} model=a,b recorder=sql recorder.url=sqlite:///db/runs.db")
    assert "unable to open database file" in done.err
    (evals.path / "db").mkdir()
    evals(f"resume={done.sweep}")
    query = querying(f"sqlite:///{evals.path}/db/runs.db")
    counts = "SELECT model_name, count(*) FROM runs JOIN events USING (run_id) GROUP BY 1"
    assert query(counts) == [("a", 6), ("b", 6)]


@pytest.fixture
def postgres():
    """A real server, with a password. It refuses to run as root."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
    assert initdb, "This test needs PostgreSQL: apt-get install postgresql"
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, env={"LC_ALL": "C"})

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        call("initdb", "-U", "me", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N")
        call("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.heavy
def test_postgresql(evals, postgres):
    query = querying(postgres.replace("postgresql:", "postgresql+psycopg:"))
    check_database(evals, f"recorder.url={postgres}", query, {"DATABASE_URL": postgres})
    wrong = postgres.replace("//me:", "//you:")
    done = evals(f"-m {evals.samples(1)} recorder=sql recorder.url={wrong}")
    assert "password authentication failed" in done.err
    assert_password_is_nowhere(evals, done)


@pytest.fixture
def fakesnow(evals, monkeypatch):
    # Or the connector would ask each cloud's metadata service where it is running.
    offline = {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true", "SNOWFLAKE_HOME": str(evals.home)}
    evals.env |= offline
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    script = Path(__file__).parent / "support/snowflake_server.py"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [os.environ["FAKESNOW_PYTHON"], "-I", script, str(fd)]
        process = subprocess.Popen(command, pass_fds=[fd], env=evals.env)
    # If the server died, this fails at once; the connector would try again for minutes.
    with socket.create_connection(("127.0.0.1", port), 60) as probe:
        probe.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert probe.recv(4) == b"HTTP"
    yield {"host": "127.0.0.1", "port": port, "protocol": "http"}
    process.kill()
    process.wait()


@pytest.mark.heavy
def test_snowflakes_connector_on_fakesnow(evals, fakesnow):
    login = {"ACCOUNT": "fakesnow", "DATABASE": "db", "USERNAME": "me", "PASSWORD": PASSWORD}
    evals.env |= {f"SNOWFLAKE_{name}": value for name, value in login.items()}
    overrides = " ".join(f"+recorder.connect_args.{key}={value}" for key, value in fakesnow.items())
    query = querying("snowflake://me:x@fakesnow/db/public", connect_args=fakesnow)
    check_database(evals, overrides, query)

    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    evals.write(
        "key.p8",
        key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()),
    )
    overrides += " \"recorder.url='snowflake://me@fakesnow/db/public?warehouse=small'\""
    overrides += " recorder.connect_args.authenticator=SNOWFLAKE_JWT"
    overrides += " recorder.connect_args.private_key_file=key.p8"
    assert evals(f"recorder=sql {overrides}").run.report["undelivered_events"] == 0
