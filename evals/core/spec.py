"""The settings of a run. Each field's description is its line in docs/config.md."""

import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
)

from evals.core.errors import InputError, closest, excerpt

CONFIG_FORMAT = 1
DEFAULT_SEED = 20220722
#: The name that a config gives to rows that were passed from Python.
PASSED_ROWS = "<data>"
VERSUS_CLASS = "evals.elsuite.versus:Versus"
REPLIES_CLASS = "evals.elsuite.basic.replies:Replies"


class Settings(BaseModel):
    """A frozen section of the config, which refuses an unknown key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


def validated_pattern(pattern: str | None) -> str | None:
    if pattern is not None:
        import regex

        try:
            regex.compile(pattern)
        except (regex.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
    return pattern


Pattern = Annotated[str, AfterValidator(validated_pattern)]


def _class_setting(default: Any, description: str) -> Any:
    names = AliasChoices("class", "_target_")
    return setting(default, description, validation_alias=names, serialization_alias="class")


class Prices(Settings):
    """A model's prices, as the user gave them."""

    input: float = setting(..., "Dollars for a million input tokens.", ge=0)
    output: float = setting(..., "Dollars for a million output tokens.", ge=0)
    cached_input: float | None = setting(
        None,
        "Dollars for a million cached input tokens. By default, it is the `input` price.",
        ge=0,
    )


class Conversation(Settings):
    """How messages must be reshaped for a provider."""

    example_roles: bool = setting(
        False, "Turn `example_user` and `example_assistant` names into real roles."
    )
    one_system_message: bool = setting(
        False, "Join the leading system messages, and send later ones as the user's."
    )
    needs_user_message: bool = setting(
        False, "If there is no user message, send the last system message as one."
    )


FaultKind = Literal[
    "rate_limit",
    "server",
    "bad_reply",
    "context_length",
    "content_filter",
    "bad_request",
    "truncated",
    "unsupported_parameter",
    "too_many_completions",
    "quota",
    "key",
    "access",
    "not_found",
    "proxy",
]


class FaultRule(Settings):
    """One way in which a server words a failure. All of its conditions must hold."""

    kind: FaultKind
    status: list[int] = Field(default_factory=list)
    #: Patterns that are looked for, in any case, in the error's codes and in its message.
    code: Pattern = ""
    message: Pattern = ""


class ModelSpec(Settings):
    """A model or a judge: which it is, and how it is reached."""

    name: str = setting(..., "The id that is sent as `model`.")
    provider: str | None = setting(None, "The provider preset that these settings came from.")
    api: Literal["chat", "completions", "responses", "local", "python", "http"] = setting(
        "chat",
        "`chat`, `completions`, `responses`, `local` for transformers, or `python` or `http` "
        "for an application.",
    )
    base_url: str | None = setting(
        None, "The server's base URL. A model id with no provider uses `OPENAI_BASE_URL`."
    )
    api_key_env: str | None = setting(
        "OPENAI_API_KEY", "The variable that holds the key; `null` sends none."
    )
    params: dict[str, Any] = setting(
        {}, "Request parameters, such as `temperature`. They override the template's defaults."
    )
    stream: bool = setting(False, "Take each reply in pieces, as it is written.")
    batch: bool = setting(False, "Send the requests through the Batch API, at half the price.")
    timeout: float = setting(600.0, "Seconds for one attempt, or for a silence in a stream.", gt=0)
    max_attempts: int | None = setting(
        None, "Attempts for one request. Unset: 10, of which 2 may time out.", ge=1
    )
    faults: list[FaultRule] = setting(
        [], "Extra rules that recognise this server's error responses."
    )
    requests_per_minute: float | None = setting(
        None, "The most requests to send in a minute.", gt=0
    )
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = setting(
        "max_tokens", "The name under which a chat request's `max_tokens` is sent."
    )
    conversation: Conversation = Field(default_factory=lambda: Conversation.model_construct())
    prices: Prices | None = None
    price_list: str | None = setting(
        None, "The provider's id in the genai-prices package, which is used to look up prices."
    )
    context_window: int | None = setting(
        None,
        "The context window in tokens, which `validate` checks prompts against. By default, it "
        "comes from genai-prices.",
        ge=1,
    )
    batch_size: int = setting(16, "The most samples that a local model takes at once.", ge=1)
    class_: str | None = _class_setting(None, "A completion function or solver to use instead.")
    args: dict[str, Any] = setting({}, "The arguments of that class, or of an application.")
    version: str | None = setting(
        None,
        "A version string that becomes part of the cache key. Replies from your own code are "
        "cached only if it is set.",
    )

    @property
    def most_attempts(self) -> int:
        return self.max_attempts or 10

    @property
    def is_application(self) -> bool:
        return self.api in ("python", "http") and not self.class_

    @property
    def label(self) -> str:
        return f"{self.provider}/{self.name}" if self.provider else self.name


def section_of(role: str) -> str:
    """The config section that holds a role's settings."""
    return "judge" if role == "judge" else "model"


class SolverSpec(Settings):
    """The strategy between the eval and the model."""

    name: str = setting(..., "Its name in reports.")
    class_: str = _class_setting(..., "The solver, as `module:Class`.")
    args: dict[str, Any] = setting({}, "Its arguments.")


class RecorderSpec(Settings):
    """Any other key is an argument of the class."""

    model_config = ConfigDict(extra="allow")

    name: str = setting(..., "`local`, `console`, `http`, `sql` or your own.")
    class_: str | None = _class_setting(None, "A receiver that gets a copy of the log.")
    max_undelivered: float | None = setting(
        None, "Exit with 1 if more than this share of events was not delivered.", ge=0, le=1
    )


_Names = Annotated[list[str], Field(min_length=1)]
_Paths = str | _Names


class Fields(Settings):
    """Which columns of the data mean what. Any other field that an eval reads is a key too."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _Paths | None] = Field(init=False)

    input: _Paths = setting(
        "input",
        "The column or dotted path that holds the input. Given a list, the first one that a "
        "row has is used.",
    )
    ideal: _Paths = setting(
        "ideal", "The column or dotted path that holds the ideal (expected) answer."
    )
    choices: _Paths | None = setting(
        None,
        "The column or dotted path that holds a question's options, or a list of the columns "
        "that each hold one.",
    )
    id: _Paths | None = setting(None, "The column or dotted path that holds a row's id.")

    def paths(self) -> dict[str, list[str]]:
        """For each field that is set, where to look for it."""
        given = ((name, paths) for name, paths in self if paths is not None)
        return {name: [paths] if isinstance(paths, str) else paths for name, paths in given}

    def columns(self) -> list[str]:
        """Those that hold the question, its options, its ideal and its id."""
        paths = self.paths()
        return [path for name in Fields.model_fields for path in paths.get(name, ())]


class CommonArgs(Settings):
    """The arguments that work for every eval, whatever its class."""

    text_role: Literal["user", "system"] = setting(
        "user", "The role of text input; `system` for entries from a registry."
    )
    encoding: str = setting("utf-8", "The encoding of the data files.")
    columns: _Names | None = setting(None, "The names of the columns, for a table with no header.")
    records: str | None = setting(
        None, "The key or path of the rows in a JSON or YAML object, or a workbook's sheet."
    )
    verbatim: bool | None = setting(
        None,
        "`true` takes chats, options, system prompts and criteria as they are written. By default, "
        "only a registry's data is taken so.",
    )
    fields: Fields = Field(default_factory=lambda: Fields.model_construct())
    file_field: str | None = setting(None, "The field that gets each file's name. Unset: `file`.")
    ideal_extract: Pattern | None = setting(
        None,
        "A regular expression that extracts the ideal answer from its field. The last match "
        "is used (group 1, if there is one).",
    )
    ideal_separator: str | None = setting(
        None,
        "A separator that splits the ideal answer into several acceptable answers.",
        min_length=1,
    )
    cluster_by: str | None = setting(
        None,
        "A field whose value marks related samples, which the statistics treat as one cluster.",
    )
    group_by: str | None = setting(None, "A field to break the scores down by.")


class EvalSpec(Settings):
    """The eval: its class, its arguments and what it measures."""

    name: str = setting(..., "The full name, `base.split.version`.")
    class_: str = _class_setting(..., "The template or your own class, as `module:Class`.")
    args: dict[str, Any] = setting({}, "Its arguments.")
    description: str | None = setting(None, "What it measures.")
    disclaimer: str | None = setting(None, "A caution that is printed with the result.")
    metrics: list[str] = setting(
        [], "The names of the eval's metrics. The first is the primary metric."
    )
    higher_is_better: bool = setting(True, "The direction of the primary metric.")
    data_sha256: str | None = setting(None, "Refuse to run if `samples_jsonl` has another hash.")
    registry: str | None = setting(None, "The folder whose `data/` its paths are relative to.")


EvalType = Literal["classify", "classify_cot", "cot_classify", "cot_classify_jp"]


class Rubric(Settings):
    """What a judge is asked, and what its choices are worth."""

    name: str = setting(..., "Its name in reports.")
    prompt: str | list[dict[str, str]] = setting(..., "Text or messages, with `{placeholders}`.")
    choice_strings: str | list[str] = setting(
        ..., "A list, a string of letters, `from_n`, `from_n_abc` or `from_n_ABC`."
    )
    input_outputs: dict[str, str] = setting(
        ..., "A mapping from each input field to the name of the field that holds its answer."
    )
    choice_scores: dict[str, float] | Literal["from_strings"] | None = setting(
        None, "A score for each choice, or `from_strings`."
    )
    eval_type: EvalType | None = setting(
        None, "How the judge's verdict is read. It overrides the eval's `eval_type`."
    )
    answer_instruction: bool = setting(
        False, "Append how to answer even if the eval gives no `eval_type`."
    )
    verdict_pattern: str | None = setting(
        None, "A pattern whose match (group 1, if any) is the choice, in place of our rules."
    )
    output_template: str | None = setting(None, "The layout of each of several answers.")


class BudgetSpec(Settings):
    """The most that a command may spend, over all its jobs and shards."""

    usd: float | None = setting(
        None, "Stop once all jobs together have cost this many dollars. You can resume.", gt=0
    )
    tokens: int | None = setting(
        None, "Stop once all jobs together have used this many tokens. You can resume.", gt=0
    )


class DataFile(Settings):
    """A file that a run read: the name it was given by, where it was, and its hash."""

    name: str
    path: str
    sha256: str


class CodeVersion(Settings):
    """The git commit that a folder was at."""

    commit: str
    edited: bool
    #: Tells one set of uncommitted edits from another.
    edits_hash: str | None = None

    def __str__(self) -> str:
        return self.commit[:10] + f", edited ({self.edits_hash})" * self.edited


class SavedRun(Settings):
    """Another run, and where it was."""

    run_id: str
    path: str


class Race(Settings):
    """What a run with `until=settled` is held against."""

    #: None for the baseline itself, for a rescore, and for a run that holds both sides.
    baseline: SavedRun | None = None
    #: How many runs of its command share one error rate.
    family: int = 1


class Side(Settings):
    """One of the two runs whose replies a judge compares."""

    run_id: str
    name: str


class Sides(Settings):
    """The runs of `versus=`."""

    a: Side
    b: Side
    #: The samples that both were asked and A answered, and the rest.
    pairs: int
    unpaired: int


class KeyHome(Settings):
    """Where the environment said that a key belongs."""

    address: str
    #: Six digits of the key's hash.
    mark: str


class Provenance(Settings):
    """Where a run came from."""

    format: int = CONFIG_FORMAT
    version: str
    command: str
    created_at: str
    config_dirs: list[str] = Field(default_factory=list)
    rerun_of: str | None = None
    rescore_of: str | None = None
    rescore_of_id: str | None = None
    data: list[DataFile] = Field(default_factory=list)
    application: CodeVersion | None = None
    #: Of an application that is a function: a digest of its `source`, and each bound argument.
    function: dict[str, str] | None = None
    #: The folder that the command was given in, and its commit.
    folder: str | None = None
    checkout: CodeVersion | None = None
    race: Race | None = None
    versus: Sides | None = None
    #: By the key's variable.
    keys: dict[str, KeyHome] | None = None


def amount_in(text: str) -> float:
    """A number, or a percentage such as 2%. Raises ValueError if it is negative."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value


def _validated_margin(text: str | None) -> str | None:
    try:
        amount_in(text or "0")
    except ValueError:
        raise ValueError("it should be a number or a percentage, and not negative") from None
    return text


class RunSpec(Settings):
    """Everything that a run needs, frozen. Its config.yaml holds this."""

    run_id: str
    eval: EvalSpec
    model: ModelSpec
    solver: SolverSpec | None = None
    judge: ModelSpec | None = setting(
        None,
        "The model that grades replies against a rubric. By default, it is the model under test.",
    )
    rivals: list[ModelSpec] = setting(
        [], "Other models whose answers the judge compares, with `multicomp_n=from_models`."
    )
    modelgraded: Rubric | None = None
    recorder: RecorderSpec
    registry: list[str] = setting([], "Private registry folders.")
    catalog: str | None = setting(
        None,
        "The folder of the public registry. By default, it is where `evals catalog install` put "
        "it.",
    )
    output_dir: str = setting("outputs", "Where run folders go.")
    seed: int = setting(DEFAULT_SEED, "Seeds each sample's generator.", ge=0, lt=2**32)
    max_samples: int | None = setting(None, "Run only this many samples.", ge=1)
    repeats: int = setting(1, "How often each sample is asked.", ge=1)
    concurrency: PositiveInt | Literal["auto"] = setting(
        "auto", "The most requests at once; `auto` finds the server's limit, up to 128."
    )
    tolerate_errors: float = setting(
        0.0,
        "The fraction of samples that may end in an error while the run still counts as complete.",
        ge=0,
        le=1,
    )
    min_score: float | None = setting(None, "Exit with 3 if the primary metric is below this.")
    until: Literal["settled"] | None = setting(
        None, "`settled` stops once the verdict against the baseline is known."
    )
    margin: Annotated[str | None, AfterValidator(_validated_margin)] = setting(
        None, "The largest difference that is equivalent, as `0.03` or `3%`. The default is `2%`."
    )
    cache: bool = setting(False, "Reuse the replies to identical requests.")
    cache_path: str | None = setting(
        None, "The cache file. By default, it is `~/.cache/evals/replies.sqlite`."
    )
    budget: BudgetSpec = Field(default_factory=lambda: BudgetSpec.model_construct())
    shards: int = setting(1, "Split the eval into this many jobs.", ge=1)
    allow_changed_data: bool = setting(False, "Let a rerun or a rescore use edited data.")
    fail_fast: bool = setting(False, "In a sweep, start no job after a failed one.")
    label: str | None = setting(None, "Your name for the run, in lists, tables and comparisons.")
    user: str = setting("", "Recorded as `created_by`.")
    record_path: str | None = setting(None, "Also copy the log to this path or URL.")
    provenance: Provenance

    @property
    def model_label(self) -> str:
        if (sides := self.provenance.versus) and self.judge:
            return f"{sides.b.name} against {sides.a.name}, judged by {self.judge.label}"
        return self.model.label + (f" ({self.solver.name})" if self.solver else "")

    def with_provenance(self, **changes: object) -> Self:
        return self.model_copy(update={"provenance": self.provenance.model_copy(update=changes)})


S = TypeVar("S", bound=BaseModel)


def validated(schema: type[S], values: Mapping[str, Any], where: str = "") -> S:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(schema, error, where)) from None


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The schemas inside an annotation such as `list[ModelSpec]` or `Prices | None`."""
    for candidate in annotation, *typing.get_args(annotation):
        is_class = not typing.get_args(candidate) and isinstance(candidate, type)
        if is_class and issubclass(candidate, BaseModel):
            yield candidate


def _explain(schema: type[BaseModel], error: ValidationError, where: str) -> str:
    # A mistyped key also leaves the right one missing; the typo is the news.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [where] if where else []
    for part in problem["loc"]:
        path.append(str(part))
        field = schema.model_fields.get(str(part))
        if field and (inner := next(sections(field.annotation), None)):
            schema = inner
        elif isinstance(part, str):
            break
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        known = [name.rstrip("_") for name in schema.model_fields]
        return f"Unknown key {key}.{closest(path[-1], known) or ' Known: ' + ', '.join(known)}"
    if problem["type"] == "missing":
        return f"{key} is needed."
    alternatives = [p["msg"] for p in error.errors() if p["loc"][:-1] == problem["loc"][:-1]]
    is_union = len(problem["loc"]) > len(path) - bool(where)
    reason = ", or ".join(alternatives) if is_union else problem["msg"]
    reason = reason.removeprefix("Value error, ").replace("Input should", "it should")
    is_retyped = problem["type"] == "string_type" and isinstance(problem["input"], bool)
    hint = " If you wrote a word such as Yes or No, quote it." * is_retyped
    return f"{key}={excerpt(problem['input'], 60)} is not valid: {reason}.{hint}"
