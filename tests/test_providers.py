"""Presets: what each sends, and where keys go. Default addresses are read, never reached."""

import itertools
import random

import pytest
import yaml

from evals.core.model_spec import Conversation
from evals.models.conversation import adapted
from evals.util.paths import BUNDLED_CONF
from tests.support.server import Response, echo, failure, reply

pytestmark = pytest.mark.in_process

HOSTED = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "azure": ("https://mine.invalid/openai/v1", "AZURE_OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "together": ("https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "deepseek": ("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
PRESETS = HOSTED | {
    "ollama": ("http://localhost:11434/v1", None),
    "vllm": ("http://localhost:8000/v1", None),
    "llamacpp": ("http://127.0.0.1:8080/v1", None),
}
KEYS = {variable: f"secret-of-{name}" for name, (_, variable) in HOSTED.items()}
FOR_OPENAI = {
    "OPENAI_ORG_ID": "secret-org",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Mine: secret-header",
}
WRITTEN = [
    {"role": "system", "content": "Be brief."},
    {"role": "system", "content": "Be right."},
    {"role": "system", "name": "example_user", "content": "Say a."},
    {"role": "system", "name": "example_assistant", "content": "a."},
    {"role": "system", "content": "Say b."},
]
RESHAPED = [
    {"role": "system", "content": "Be brief.\n\nBe right."},
    {"role": "user", "content": "Say a."},
    {"role": "assistant", "content": "a."},
    {"role": "user", "content": "Say b."},
]


@pytest.fixture(autouse=True)
def every_key(evals):
    evals.env |= KEYS | FOR_OPENAI | {"AZURE_OPENAI_ENDPOINT": "https://mine.invalid"}


def line(evals, model, given=WRITTEN):
    return evals.samples([{"input": given, "ideal": "b."}], "fuzzy_match").replace(
        "model=m", f"model={model}"
    )


def secrets(request):
    return {value for value in request.headers.values() if "secret" in value}


def test_every_preset_is_covered_here():
    assert {path.stem for path in (BUNDLED_CONF / "provider").iterdir()} == {
        *PRESETS,
        "bedrock",
        "vertex",
        "hf",
        "python",
    }


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_request_and_the_one_key_in_it(evals, server, other_server, preset):
    address, variable = PRESETS[preset]
    model = yaml.safe_load(evals(f"model={preset}/x --cfg job --resolve").out)["model"]
    assert (model["base_url"], model["api_key_env"]) == (address, variable)

    done = evals(
        f"{line(evals, f'{preset}/org/id:8b')} model.base_url={other_server.url} model.api=chat"
    )
    (request,) = other_server.requests
    like_openai = preset in ("openai", "azure")
    has_newer_name = like_openai or preset in ("groq", "xai")
    assert request.path == "/v1/chat/completions"
    assert request.body == {
        "model": "org/id:8b",
        "messages": WRITTEN if like_openai else RESHAPED,
        "temperature": 0,
        "max_completion_tokens" if has_newer_name else "max_tokens": 100,
    }
    assert request.headers.get("authorization") == (variable and f"Bearer {KEYS[variable]}")
    assert len(secrets(request)) == (4 if preset == "openai" else bool(variable))
    assert (done.run.metrics["accuracy"], server.requests) == (1, [])


@pytest.mark.slow
def test_no_providers_key_may_go_to_anothers_address(evals):
    named = [name for name in HOSTED if name != "azure"]
    for ours, theirs in [*itertools.pairwise([*named, "openai"]), ("azure", "openai")]:
        evals.refuses(
            f"validate model={ours}/x model.base_url={HOSTED[theirs][0]}",
            f"belongs to {theirs}, and must not get the key in {HOSTED[ours][1]}",
        )


def test_nor_by_way_of_a_bare_id_a_judge_or_a_registrys_class(evals):
    together = HOSTED["together"][0]
    chat = "evals.completion_fns.openai:OpenAIChatCompletionFn"
    claude = "evals.solvers.providers.anthropic.anthropic_solver:AnthropicSolver"
    entries = {
        "chat": {"class": chat, "args": {"model": "x", "api_base": together}},
        "claude": {"class": claude, "args": {"model_name": "x"}},
    }
    evals.write("reg/completion_fns/mine.yaml", entries)
    evals.refuses("validate model=x", "belongs to together", env={"OPENAI_BASE_URL": together})
    for overrides in (
        f"model=x eval=test-classify judge.base_url={together}",
        "model=chat",
        f"model=claude model.base_url={together}",
    ):
        evals.refuses(f"validate registry=[reg] {overrides}", "belongs to together")


def test_a_model_a_judge_and_a_rerun_on_another_model_keep_their_keys(evals, server, other_server):
    server.answer("C")
    run = evals(
        f"eval=test-classify max_samples=1 model=mistral/a model.base_url={other_server.url} "
        f"judge=gemini/b judge.base_url={server.url}"
    ).run
    evals(f"rerun={run} model=together/c model.base_url={other_server.url}")
    assert [secrets(request) for request in other_server.requests] == [
        {"Bearer secret-of-mistral"},
        {"Bearer secret-of-together"},
    ]
    assert [secrets(request) for request in server.requests] == [{"Bearer secret-of-gemini"}] * 2


def test_a_missing_key_is_named_and_openais_does_not_stand_in(evals, server):
    overrides = f"model=gemini/x model.base_url={server.url}"
    evals.refuses(overrides, "GEMINI_API_KEY", env={"GEMINI_API_KEY": None})


@pytest.mark.parametrize("ending", ["", "/"])
def test_azures_address_comes_from_its_variable(evals, server, ending):
    run = evals(line(evals, "azure/x"), env={"AZURE_OPENAI_ENDPOINT": server.address + ending}).run
    assert run.config["model"]["base_url"] == f"{server.address}/openai/v1"
    assert server.requests[0].path == "/openai/v1/chat/completions"
    evals.refuses("model=azure/x", "AZURE_OPENAI_ENDPOINT", env={"AZURE_OPENAI_ENDPOINT": None})


def test_an_id_whose_prefix_is_no_preset_goes_out_unchanged(evals, server):
    evals(line(evals, "meta-llama/Llama-3"))
    assert (server.bodies[0]["model"], server.bodies[0]["messages"]) == (
        "meta-llama/Llama-3",
        WRITTEN,
    )


def test_a_user_adds_a_preset_with_one_file(evals, other_server):
    needs = {"needs_user_message": True}
    preset = {"base_url": other_server.url, "api_key_env": "ACME_KEY", "conversation": needs}
    evals.write("conf/provider/acme.yaml", preset)
    overrides = f"--config-dir conf {line(evals, 'acme/big', WRITTEN[-1:])}"
    run = evals(overrides, env={"ACME_KEY": "secret-of-acme"}).run
    (request,) = other_server.requests
    assert (request.body["model"], request.messages) == ("big", RESHAPED[-1:])
    assert (secrets(request), run.report["model"]) == ({"Bearer secret-of-acme"}, "acme/big")


def test_reshaping_meets_every_need_and_keeps_all_text_in_order():
    rng = random.Random(0)
    needs = Conversation(example_roles=True, one_system_message=True, needs_user_message=True)
    speakers = [*WRITTEN, {"role": "user"}, {"role": "assistant"}]
    for _ in range(500):
        chat = [*rng.choices(speakers, k=rng.randrange(6)), rng.choice(WRITTEN[:3])]
        chat = [{**message, "content": str(n)} for n, message in enumerate(chat)]
        sent = adapted(chat, needs)
        roles = [message["role"] for message in sent]
        assert "user" in roles and "system" not in roles[1:]
        assert not any("name" in message for message in sent)
        assert " ".join(m["content"] for m in sent).split() == [m["content"] for m in chat]


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (failure(403, 403, "x requires moderation. Your input was flagged."), "content_filter"),
        (reply(None, "SAFETY"), "content_filter"),
        (Response({"choices": [{"finish_reason": "content_filter: OTHER"}]}), "content_filter"),
        (reply("w", "abort"), "bad_reply"),
        (reply("w", "insufficient_system_resource"), "bad_reply"),
    ],
)
def test_a_providers_own_word_for_a_failure_fails_that_sample(evals, server, response, kind):
    server.respond = lambda request: response if "w0" in request.text else echo(request)
    run = evals(evals.samples(2) + " model.max_attempts=1", code=1).run
    assert list(run.outcomes.values()) == [kind, {"accuracy": 1.0}]


def test_geminis_400_for_a_wrong_key_stops_the_run(evals, server):
    server.answer(Response([failure(400, 400, "Please pass a valid API key").body], 400))
    done = evals(f"{line(evals, 'gemini/x')} model.base_url={server.url}", code=1)
    assert "refused the key in GEMINI_API_KEY" in done.err
    assert done.run.outcomes == {}


@pytest.mark.parametrize(
    ("model", "param"),
    [
        ("anthropic/x model.api=chat", "reasoning_effort=low"),
        ("anthropic/x model.api=chat", "seed=1"),
        ("deepseek/x", "temperature=0.5"),
        ("gemini/x", "top_p=0.5"),
        ("groq/x", "presence_penalty=1"),
        ("mistral/x", "seed=1"),
        ("ollama/x", "tool_choice=required"),
        ("xai/x", "logprobs=true"),
    ],
)
def test_a_parameter_that_a_provider_ignores_is_refused(evals, server, model, param):
    overrides = f"{line(evals, model)} model.base_url={server.url} model.params.{param}"
    evals.refuses(overrides, f"model.params.{param.partition('=')[0]}", "ignores")
    evals(f"{overrides} model.unsupported_params=[]")
    assert param.partition("=")[0] in server.bodies[0]


def test_so_it_is_for_a_plain_id_at_that_providers_address(evals):
    address = f"model.base_url={HOSTED['anthropic'][0]} model.api_key_env=ANTHROPIC_API_KEY"
    evals.refuses(f"model=x {address} model.params.reasoning_effort=low", "ignores")


@pytest.mark.parametrize("model", ["groq/x", "deepseek/x", "anthropic/x model.api=chat"])
def test_a_provider_that_gives_one_reply_at_a_time_is_never_asked_for_more(evals, server, model):
    evals(f"{line(evals, model)} model.base_url={server.url} model.params.n=3")
    assert [body.get("n") for body in server.bodies] == [None] * 3


def test_headers_are_sent_and_their_secrets_are_not_saved(evals, server):
    evals.env["GATEWAY"] = "pk-live-5ecret"
    headers = "model.headers.X-Team=blue model.headers.X-Gateway-Key=pk-live-5ecret"
    run = evals(f"{evals.samples(1)} {headers} cache=true").run
    evals(f"rerun={run}")
    evals(f"rerun={run} model.headers.X-Team=null")
    sent = [(r.headers.get("x-team"), r.headers["x-gateway-key"]) for r in server.requests]
    assert sent == [("blue", "pk-live-5ecret"), (None, "pk-live-5ecret")]
    assert not any("5ecret" in path.read_text("utf-8") for path in run.folder.glob("*.*"))


def test_a_header_cannot_hold_another(evals):
    evals.write("conf/model/m.yaml", {"name": "m", "headers": {"X-A": "1\r\nX-B: 2"}})
    evals.refuses("--config-dir conf model=m", "model.headers", "X-A")
