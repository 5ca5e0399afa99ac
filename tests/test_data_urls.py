"""Data at a URL: http, S3 and Hugging Face data sets, all on this machine."""

import gzip
import json
import re
import shutil

import pytest

from tests.support.selection import case
from tests.support.server import DROP, Response

ROWS = [{"input": "Say a", "ideal": "a"}, {"input": "Say b", "ideal": "b"}]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def on(url):
    return ["model=m", "eval=match", f"eval.args.samples_jsonl='{url}'"]


def test_a_file_is_fetched_once_and_its_hash_is_kept(evals, other_server):
    other_server.answer(Response(gzip.compress(b"input;ideal\nSay a;a\n")))
    run = evals(on(f"{other_server.address}/q.csv.gz?v=1")).run
    assert run.metrics["accuracy"] == 1
    assert [request.path for request in other_server.requests] == ["/q.csv.gz?v=1"]
    other_server.answer(Response(gzip.compress(b"input;ideal\nSay a;b\n")))
    evals.refuses(f"rerun={run}", "has changed")


def test_a_redirect_is_followed(evals, other_server):
    moved = Response(b"", 302, {"location": "/blob"})
    other_server.respond = lambda r: Response(JSONL) if r.path == "/blob" else moved
    assert len(evals(on(f"{other_server.address}/q.jsonl")).run.outcomes) == 2


@pytest.mark.slow
def test_a_urls_secrets_reach_its_server_and_no_file(evals, other_server):
    other_server.answer(Response(JSONL))
    url = other_server.address.replace("//", "//me:hunter2@") + "/q.jsonl?token=sesame"
    done = evals(on(url))
    request = other_server.requests[0]
    assert request.path == "/q.jsonl?token=sesame"
    assert request.headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    other_server.answer(Response(b"", 403))
    said = done.err + done.out + evals.refuses(on(url), "403").err
    said += "".join(path.read_text("utf-8") for path in done.run.folder.glob("*.*"))
    assert "hunter2" not in said and "sesame" not in said
    other_server.answer(Response(JSONL))
    evals.refuses(f"rerun={done.run}", "without its secret")
    evals(f"rerun={done.run}", env={"MY_DATA": url})


@pytest.mark.parametrize(
    ("response", "phrase"),
    [
        (Response(b"", 404), "no data file at"),
        (Response(b"", 500), "500"),
        (DROP, "Cannot read"),
        (Response(JSONL, 200, {"content-length": 999, "connection": "close"}), "Cannot read"),
    ],
    ids=["missing", "failing", "dropped", "cut short"],
)
@pytest.mark.in_process
def test_a_failed_download_is_refused(evals, other_server, response, phrase):
    other_server.answer(response)
    evals.refuses(on(f"{other_server.address}/q.jsonl"), "/q.jsonl", phrase)


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("htp://127.0.0.1/q.jsonl", "Protocol not known"),
        ("hf://mine", "needs a split"),
        ("hf://mine?split=test&trust_remote_code=1", "no trust_remote_code"),
    ],
)
@pytest.mark.in_process
def test_a_bad_url_is_refused(evals, url, phrase):
    evals.refuses(on(url), phrase)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [
        case("s3fs", "s3://bucket/q.jsonl", "s3", is_quick=True),
        case("gcsfs", "gs://bucket/q.jsonl", "gs", is_quick=False),
        case("adlfs", "az://bucket/q.jsonl", "az", is_quick=False),
        case("datasets", "hf://mine?split=test", "datasets", is_quick=False),
        case("pyarrow", "q.parquet", "parquet", is_quick=False),
    ],
)
def test_a_missing_extra_gives_the_install_command(evals, module, name, extra):
    evals.write("q.parquet", "PAR1")
    hiding = evals.write(f"hidden/{module}.py", "raise ImportError").parent
    path = {"PYTHONPATH": str(hiding)}
    error = evals(on(name), 2, fresh=True, env=path).err
    assert re.search(f"the '{extra}' extra. To install it: pip install '?{module}", error)


@pytest.fixture
def bucket(evals):
    """The real S3 client talks to moto, on loopback."""
    import boto3
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    endpoint = "http://{}:{}".format(*moto.get_host_and_port())
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "key"}
    evals.env |= {name.upper(): value for name, value in keys.items()}
    evals.env |= {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}
    made = boto3.resource("s3", "us-east-1", endpoint_url=endpoint, **keys).Bucket("bucket")
    made.create()
    yield made
    moto.stop()


@pytest.mark.heavy
def test_s3_serves_files_and_folders_and_takes_the_log(evals, bucket):
    bucket.put_object(Key="sets/a.jsonl", Body=JSONL)
    bucket.put_object(Key="sets/more/b.jsonl.gz", Body=gzip.compress(JSONL))
    bucket.put_object(Key="sets/notes.txt", Body=b"no data")
    run = evals([*on("s3://bucket/sets/a.jsonl"), "record_path=s3://bucket/logs/"]).run
    assert (run.metrics["accuracy"], len(run.outcomes)) == (1, 2)
    copy = bucket.Object(f"logs/{run.folder.name}.jsonl").get()["Body"].read()
    assert copy == (run.folder / "events.jsonl").read_bytes()
    assert len(evals(on("s3://bucket/sets/")).run.outcomes) == 4
    assert len(evals(on("s3://bucket/sets/m*/*.gz")).run.outcomes) == 2
    evals.refuses(on("s3://bucket/q.jsonl"), "no data file at s3://bucket/q.jsonl")


@pytest.fixture
def hub_cache(evals):
    cache = evals.home / "datasets"
    evals.env |= {"HF_DATASETS_CACHE": str(cache), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    return cache


def picks_right(request):
    return next(line[0] for line in request.text.splitlines() if line.endswith(") right"))


@pytest.mark.heavy
def test_hub_data_sets_run_under_their_old_names(evals, server, hub_cache):
    """`datasets` takes a local folder that has a data set's name for that data set."""
    server.respond = picks_right
    swag = {"ctx": "He", "endings": ["no", "right", "nor"], "label": "1"}
    evals.write("Rowan/hellaswag/validation.jsonl", [swag, swag | {"ctx": "She"}])
    evals.write("cais/mmlu/law.jsonl", [{"question": "Q", "choices": ["no", "right"], "answer": 1}])
    card = {"configs": [{"config_name": "law", "data_files": [{"split": "test", "path": "law*"}]}]}
    evals.write("cais/mmlu/README.md", f"---\n{json.dumps(card)}\n---\n")
    line = ["model=m", "eval=multiple_choice"]
    for url, count in ("hellaswag?split=validation", 2), ("hendrycks_test?name=law&split=test", 1):
        run = evals([*line, f"eval.args.dataset='hf://{url}'"]).run
        assert (run.metrics["accuracy"], len(run.outcomes)) == (1, count)
    evals.write("cais/mmlu/law.jsonl", [{"question": "New", "choices": ["a", "b"], "answer": 0}])
    shutil.rmtree(hub_cache)
    evals.refuses(f"rerun={run}", "has changed")
    evals.refuses([*line, "eval.args.dataset='hf://hellaswag?split=tset'"], "tset")


@pytest.mark.heavy
def test_any_template_takes_a_hub_data_set(evals, hub_cache):
    for split in "train", "test":
        evals.write(f"mine/{split}.jsonl", [{"question": f"Say {split}", "ideal": split}])
    run = evals([*on("hf://mine?split=train+test"), "eval.args.fields.input=question"]).run
    assert (run.metrics["accuracy"], len(run.outcomes)) == (1, 2)
