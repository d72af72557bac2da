"""`POST /v1/systemone`: TypeSafe, OpenRouter, Ollama, llama.cpp, and Decision Ledger itself."""

from typing import Any

from ..protocol import Reply, Request
from ..wire import read_reply, write_questions
from .hosted import HostedModel


class SystemOneModel(HostedModel):
    backend = "systemone"
    serves_many_providers = True
    usual_url = "https://api.typesafe.ai"
    usual_model = "jev-latest"
    key_variables = ("TYPESAFE_API_KEY",)
    path = "/v1/systemone"

    def write(self, request: Request) -> dict[str, Any]:
        questions = write_questions(request.questions)
        if self.provider == "openrouter":  # It refuses a check that explains only one side.
            for fields in questions.values():
                if fields["type"] == "noul" and "criteria" in fields:
                    fields["criteria"] = {"true": "Anything else", "false": "Anything else"} | fields["criteria"]
        return {"model": self.model_id, "state": request.state, "questions": questions}

    def read(self, body: Any, request: Request) -> Reply:
        return read_reply(body)
