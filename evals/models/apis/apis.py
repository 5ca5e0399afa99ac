"""The APIs, by the name that `model.api` gives them."""

from evals.models.apis.base import Api
from evals.models.apis.chat import ChatApi, CompletionsApi
from evals.models.apis.messages import MessagesApi
from evals.models.apis.responses import ResponsesApi

APIS: dict[str, type[Api]] = {
    api.name: api for api in (ChatApi, CompletionsApi, ResponsesApi, MessagesApi)
}
APIS["local"] = ChatApi
