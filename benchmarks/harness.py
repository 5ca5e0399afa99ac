"""A scratch folder with a server and samples, in which whole processes are timed."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    # Whatever else a tool tries to fetch goes to a closed port.
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9"),
}


@dataclass
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


class Bench:
    def __init__(self, folder, port):
        self.folder, self.url = folder, f"http://127.0.0.1:{port}/v1"
        self.env = OFFLINE | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "benchmark",
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def start(self, command, **env):
        with (self.folder / "output.txt").open("w") as output:
            return subprocess.Popen(
                command, cwd=self.folder, env=self.env | env, stdout=output, stderr=output
            )

    def timed(self, command, **env):
        began = time.monotonic()
        process = self.start(command, **env)
        _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(
            time.monotonic() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
        )
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{command} failed:\n{(self.folder / 'output.txt').read_text()[-3000:]}")
        return cost

    def counts(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url.replace("/v1", "/counts")) as response:
            return json.load(response)

    def runs(self):
        return sorted(self.folder.glob("outputs/[0-9]*"), key=lambda run: run.stat().st_mtime)


@contextlib.contextmanager
def bench(samples, **server_options):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in server_options.items()]
    command = [sys.executable, HERE / "server.py", *flags]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
    ):
        try:
            made = Bench(Path(folder), int(server.stdout.readline()))
            # Written as they are made: a child's peak memory starts from this process's.
            with (made.folder / "samples.jsonl").open("w") as file:
                for n in range(samples):
                    print(json.dumps({"input": f"Say w{n}x", "ideal": f"w{n}x"}), file=file)
            yield made
        finally:
            server.kill()
