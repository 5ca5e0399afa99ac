"""An empty folder and a home of its own, in which to run commands as a user does."""

import contextlib
import json
import multiprocessing.forkserver
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

KEY = "sk-test-0123456789abcdef"
ENTRY_POINTS = {
    "evals": "evals.cli.main:main",
    "oaieval": "evals.cli.legacy:oaieval",
    "oaievalset": "evals.cli.legacy:oaievalset",
}

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.child"])
_NOT_INHERITED = (
    "OPENAI_",
    "EVALS_",
    "XDG_",
    "AWS_",
    "GOOGLE_",
    "CLOUDSDK_",
    "SNOWFLAKE_",
    "COLUMNS",
)


@contextlib.contextmanager
def preloading(*modules):
    """Fork from a server that has these too, which take seconds to import."""

    def restart(*more):
        multiprocessing.forkserver._forkserver._stop()
        _FORKS.set_forkserver_preload(["tests.support.child", *more])

    restart(*modules)
    try:
        yield
    finally:
        restart()


def _in_child(*args):
    from tests.support import child

    child.run(*args)


def words_of(line):
    return shlex.split(line) if isinstance(line, str) else list(map(str, line))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def counted(**counts):
    """A report's `samples`."""
    return {"errors": 0, "truncated": 0, "unread": 0} | counts


@dataclass
class Run:
    folder: Path

    def __str__(self):
        return shlex.quote(str(self.folder))

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_bytes())

    @property
    def metrics(self):
        return self.report["metrics"]

    @property
    def config(self):
        return yaml.safe_load((self.folder / "config.yaml").read_bytes())

    @property
    def log(self):
        return read_jsonl(self.folder / "events.jsonl")

    def events(self, type):
        found = [line for line in self.log if line.get("type") == type]
        return sorted(found, key=lambda e: (len(str(e["sample_id"])), str(e["sample_id"])))

    def data(self, type):
        return [event["data"] for event in self.events(type)]

    @property
    def outcomes(self):
        """Each sample and repeat's scores, or the kind of its error. It must have just one."""
        events = self.events("sample_outcome")
        found = {
            (e["sample_id"], e["repeat"]): e["data"].get("error") or e["data"]["scores"]
            for e in events
        }
        assert len(found) == len(events)
        return found


@dataclass
class Done:
    code: int
    out: str
    err: str
    #: The runs that the command made, in the order of their jobs.
    runs: list
    sweep: Run | None

    @property
    def run(self):
        (run,) = self.runs
        return run

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    """A command that has started."""

    def __init__(self, space, line, stdin="", program="evals", fresh=False, env=None):
        self._space, self._before = space, set(space.outputs())
        arguments = words_of(line)
        scratch = Path(tempfile.mkdtemp(dir=space.home))
        self._streams = [scratch / name for name in ("in", "out", "err")]
        for path, text in zip(self._streams, (stdin, "", ""), strict=True):
            path.write_text(text, "utf-8")
        environment = {k: v for k, v in (space.env | (env or {})).items() if v is not None}
        self._fresh = fresh
        if fresh:
            stdin, out, err = (path.open("r+b") for path in self._streams)
            with stdin, out, err:
                self._process = subprocess.Popen(
                    [sys.executable, "-m", "evals", *arguments],
                    cwd=space.path,
                    env=environment,
                    stdin=stdin,
                    stdout=out,
                    stderr=err,
                )
        else:
            args = ENTRY_POINTS[program], arguments, space.path, environment, self._streams
            args += (space.shared,)
            self._process = _FORKS.Process(target=_in_child, args=args)
            self._process.start()
        self.pid = self._process.pid

    def signal(self, number):
        os.kill(self.pid, number)
        return self

    def wait_until_it_says(self, phrase):
        for _ in range(6000):
            if phrase in (err := self._streams[2].read_text("utf-8", "replace")):
                return
            time.sleep(0.02)
        raise AssertionError(f"It never said {phrase!r}:\n{err}")

    def wait(self, code=0):
        """`code` is the exit code that it must have; None takes any."""
        try:
            self._process.wait(300) if self._fresh else self._process.join(300)
        finally:
            self._process.kill()
        found = self._process.returncode if self._fresh else self._process.exitcode
        out, err = (path.read_text("utf-8", "replace") for path in self._streams[1:])
        return self._space.done(code, found, out, err, self._before)


class Workspace:
    def __init__(self, root, server):
        # It finds what it preloads in the current folder, which a test may be about to leave.
        multiprocessing.forkserver.ensure_running()
        self.path, self.home = root / "work", root / "home"
        self.path.mkdir()
        self.home.mkdir()
        #: For what the commands of several tests may share.
        self.shared = root.parent
        self.server = server
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_INHERITED) and not name.endswith("_API_KEY")
        }
        self.env = inherited | {
            "HOME": str(self.home),
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": KEY,
            "NO_PROXY": "127.0.0.1,localhost",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }

    def allow_model_downloads(self):
        """For heavy tests, which share the user's Hugging Face cache."""
        home = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
        self.env |= {"HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}

    def outputs(self):
        folders = [*self.path.glob("outputs/[0-9]*"), *self.path.glob("outputs/sweeps/*")]
        return sorted(folders)

    def done(self, code, found, out, err, before):
        """`found` is the exit code, and `before` what `outputs` gave when the command started."""
        assert "Traceback" not in err or code is None, err
        assert code in (None, found), f"exit code {found}\n{out}\n{err}"
        new = [path for path in self.outputs() if path not in before]
        sweep = next((path for path in new if (path / "sweep.json").exists()), None)
        if sweep:
            jobs = json.loads((sweep / "sweep.json").read_bytes())["jobs"]
            new = [(sweep / job["folder"]).resolve() for job in jobs if job["folder"]]
        runs = [Run(path) for path in new if (path / "config.yaml").exists()]
        return Done(found, out, err, runs, sweep and Run(sweep))

    def start(self, line="", **options):
        return Command(self, line, **options)

    def __call__(self, line="", code=0, **options):
        """Run `evals LINE`. With `fresh`, in a new interpreter rather than a forked one."""
        return self.start(line, **options).wait(code)

    def python(self, *arguments, code=0):
        """Run a new interpreter in the folder."""
        env = self.env | {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=self.path, env=env, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def refuses(self, line, *phrases, **options):
        """Bad input: exit code 2, a short message, and nothing sent or written."""
        sent = len(self.server.requests)
        done = self(line, code=2, **options)
        for phrase in phrases:
            assert phrase in done.err, done.err
        assert len(done.err.splitlines()) <= 6, done.err
        assert len(self.server.requests) == sent
        assert not done.runs
        return done

    def write(self, name, content):
        """Bytes, text, rows for a .jsonl file, or a mapping for a .yaml file."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def samples(self, rows=5, template="match", name="samples.jsonl"):
        """Write samples, and return the overrides that run them on the server."""
        if isinstance(rows, int):
            rows = [{"input": f"Say w{n}.", "ideal": f"w{n}."} for n in range(rows)]
        self.write(name, rows)
        return f"model=m eval={template} eval.args.samples_jsonl={name}"
