"""Bedrock and Vertex: where a model is, and the credentials that each request gets.

Their own libraries find the credentials, and refresh them before they expire.
"""

import hashlib
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import quote

from evals.core import InputError, JsonObject, import_extra
from evals.models import faults
from evals.models.faults import Fault
from evals.models.keys import host_of, preset_at
from evals.util import redaction
from evals.util.event_loop import in_thread

_BEDROCK_HOST = re.compile(r"bedrock-(runtime|mantle)(?:-fips)?\.([a-z0-9-]+)\.")
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GEMINI_HOST = "generativelanguage.googleapis.com"


class Cloud(ABC):
    """The credentials of one model."""

    label: ClassVar[str]

    def __init__(self) -> None:
        self._credentials: Any = None
        self._lock = threading.Lock()
        #: How often they have been loaded.
        self.generation = 0

    @classmethod
    @abstractmethod
    def defaults(cls, model: str) -> JsonObject:
        """The settings that follow from the model's maker, whom its id names."""

    @classmethod
    @abstractmethod
    def address(cls, api: str) -> str: ...

    def route(self, path: str, body: JsonObject) -> tuple[str, JsonObject]:
        """The path and the body that this cloud wants in place of the API's own."""
        return path, body

    @abstractmethod
    def _load(self) -> Any:
        """Raises InputError if there are none."""

    @abstractmethod
    def _sign(self, credentials: Any, method: str, url: str, body: bytes) -> Mapping[str, str]: ...

    @abstractmethod
    def _may_pass(self, error: Exception) -> bool:
        """True if whoever issues the credentials was only out of reach."""

    def validate(self) -> None:
        try:
            self._credentials = self._credentials or self._load()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load your {self.label} credentials. {_said(error)}") from None

    def forget(self, generation: int) -> None:
        """For when the server has refused them: another program may have saved newer ones."""
        if generation == self.generation:
            self._credentials, self.generation = None, generation + 1

    async def headers(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        def signed() -> Mapping[str, str]:
            with self._lock:
                credentials = self._credentials = self._credentials or self._load()
                return self._sign(credentials, method, url, body)

        try:
            return await in_thread(signed)
        except Exception as error:
            raise Fault("connection" if self._may_pass(error) else "key", _said(error)) from None


def _said(error: Exception) -> str:
    return faults.shown(error, 300)


class Aws(Cloud):
    """Bedrock, with a Bedrock API key or else a signature."""

    label = "AWS"

    @classmethod
    def defaults(cls, model: str) -> JsonObject:
        is_claude = "anthropic." in model
        return {"api": "messages"} if is_claude else {"api": "chat", "fallback_api": "responses"}

    @classmethod
    def address(cls, api: str) -> str:
        session = cls._session()
        import botocore.config
        import botocore.exceptions

        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        try:
            client = session.create_client("bedrock-runtime", cls._region(session), config=unsigned)
        except (botocore.exceptions.BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot read your AWS settings. {_said(error)}") from None
        maker = "anthropic" if api == "messages" else "openai"
        return f"{client.meta.endpoint_url.rstrip('/')}/{maker}/v1"

    @staticmethod
    def _session() -> Any:
        return import_extra("botocore.session", "bedrock", "Bedrock").Session()

    @staticmethod
    def _region(session: Any) -> str:
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        if not re.fullmatch(r"[a-z0-9-]+", region or ""):
            raise InputError("Bedrock needs a region, such as us-east-1. Set AWS_REGION.")
        return str(region)

    def _load(self) -> Any:
        if key := os.environ.get("AWS_BEARER_TOKEN_BEDROCK", "").strip():
            redaction.register_key(key)
            return key
        session = self._session()
        if (credentials := session.get_credentials()) is None:
            raise InputError(
                "Bedrock needs AWS credentials, and none were found. Sign in with the aws command, "
                "or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."
            )
        return session, credentials

    def _sign(self, credentials: Any, method: str, url: str, body: bytes) -> Mapping[str, str]:
        if isinstance(credentials, str):
            return {"Authorization": f"Bearer {credentials}"}
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        session, now = credentials[0], credentials[1].get_frozen_credentials()
        for secret in filter(None, [now.secret_key, now.token]):
            redaction.register_key(secret)
        host = _BEDROCK_HOST.search(host_of(url))
        service = "bedrock-mantle" if host and host[1] == "mantle" else "bedrock"
        digest = {"X-Amz-Content-SHA256": hashlib.sha256(body).hexdigest()}
        request = AWSRequest(method, url, digest, body)
        SigV4Auth(now, service, host[2] if host else self._region(session)).add_auth(request)
        return dict(request.headers)

    def _may_pass(self, error: Exception) -> bool:
        from botocore import exceptions

        return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)


class Google(Cloud):
    """Vertex AI, with the application default credentials."""

    label = "Google Cloud"

    @classmethod
    def defaults(cls, model: str) -> JsonObject:
        if model.startswith("claude"):
            return {"api": "messages"}
        like_gemini = preset_at(_GEMINI_HOST) if "gemini" in model else {}
        return {"api": "chat", "unsupported_params": like_gemini.get("unsupported_params", [])}

    @classmethod
    def address(cls, api: str) -> str:
        location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        if not re.fullmatch(r"[a-z0-9-]+", location):
            raise InputError("GOOGLE_CLOUD_LOCATION must be a location, such as us-east5.")
        if not (project := os.environ.get("GOOGLE_CLOUD_PROJECT") or cls._found()[1]):
            raise InputError("Vertex needs the id of a project. Set GOOGLE_CLOUD_PROJECT.")
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = f"{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
        end = "publishers/anthropic/models" if api == "messages" else "endpoints/openapi"
        return f"https://{host}/v1/projects/{quote(project, ':')}/locations/{location}/{end}"

    def route(self, path: str, body: JsonObject) -> tuple[str, JsonObject]:
        model = body["model"]
        if path != "/messages":
            return path, body | {"model": model if "/" in model else f"google/{model}"}
        rest = {name: value for name, value in body.items() if name != "model"}
        verb = "streamRawPredict" if body.get("stream") else "rawPredict"
        return f"/{quote(model, '@')}:{verb}", {"anthropic_version": "vertex-2023-10-16", **rest}

    @staticmethod
    def _found() -> tuple[Any, str | None]:
        import_extra("google.auth.transport.requests", "vertex", "Vertex")
        import google.auth

        try:
            credentials, project = google.auth.default([_GOOGLE_SCOPE])
        except google.auth.exceptions.GoogleAuthError as error:
            raise InputError(
                "Vertex needs Google Cloud credentials. Run `gcloud auth application-default "
                f"login`, or set GOOGLE_APPLICATION_CREDENTIALS. ({_said(error)})"
            ) from None
        return credentials, project

    def _load(self) -> Any:
        return self._found()[0]

    def _sign(self, credentials: Any, method: str, url: str, body: bytes) -> Mapping[str, str]:
        from google.auth.transport.requests import Request

        if not credentials.valid:
            credentials.refresh(Request())
            redaction.register_key(credentials.token)
        credentials.apply(headers := dict[str, str]())
        return headers

    def _may_pass(self, error: Exception) -> bool:
        from google.auth.exceptions import TransportError

        return isinstance(error, TransportError) or getattr(error, "retryable", False)


CLOUDS: dict[str, type[Cloud]] = {"aws": Aws, "google": Google}
