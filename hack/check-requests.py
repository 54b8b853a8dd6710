#!/usr/bin/env python3
"""Holds the requests in the model adapters' snapshots against the types in each provider's own SDK.

Run it after changing an adapter. It sends nothing, and needs the SDKs, which are too large for `make test`:

    pip install anthropic botocore google-genai mistralai ollama openai
"""

import json
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

SNAPSHOTS = Path(__file__).parent.parent / "src/clients/models/providers/snapshots"
Body = dict[str, Any]
Check = Callable[[Body], None]

# Fields that a server has and its SDK lacks: Anthropic's older models take a temperature, and these of Ollama's are
# in the server's own `api/types.go`.
ANTHROPIC_ONLY = {"temperature"}
OLLAMA_ONLY = {"truncate", "id", "tool_call_id", "minLength"}


def load(name: str) -> type:
    module, attribute = name.rsplit(".", 1)
    found: type = getattr(import_module(module), attribute)
    return found


def unknown(sent: object, kept: object, place: str = "") -> Iterator[str]:
    """The fields that were sent and did not survive being parsed. Walking `kept` also runs its lazy validators."""
    if isinstance(sent, dict) and isinstance(kept, dict):
        for name, value in sent.items():
            if name in kept:
                yield from unknown(value, kept[name], f"{place}.{name}")
            else:
                yield f"{place}.{name}"
    elif isinstance(sent, list) and isinstance(kept, list | Iterator):
        for index, pair in enumerate(zip(sent, kept, strict=True)):
            yield from unknown(*pair, f"{place}.{index}")


def fits(name: str, allowed: set[str] | None = None) -> Check:
    def check(body: Body) -> None:
        adapter = import_module("pydantic").TypeAdapter(load(name))
        kept = adapter.validate_python(body)
        if hasattr(kept, "model_dump"):
            kept = kept.model_dump(by_alias=True)
        extra = [place for place in unknown(body, kept) if place.rsplit(".", 1)[1] not in (allowed or set())]
        if extra:
            raise ValueError(f"unknown fields: {extra}")

    return check


def gemini(body: Body) -> None:
    types = import_module("google.genai.types")
    parts = {"generationConfig": types.GenerationConfig, "toolConfig": types.ToolConfig, "tools": types.Tool}
    parts |= {"contents": types.Content, "systemInstruction": types.Content}
    for name, value in body.items():
        for item in value if isinstance(value, list) else [value]:
            parts[name].model_validate_json(json.dumps(item))


def gemini_embeddings(body: Body) -> None:
    for request in body["requests"]:
        gemini({"contents": request.pop("content")})
        request.pop("model")
        fits("google.genai.types.EmbedContentConfig")(request)


def bedrock(body: Body) -> None:
    service = import_module("botocore.session").get_session().get_service_model("bedrock-runtime")
    shape = service.operation_model("ConverseStream").input_shape
    report = import_module("botocore.validate").ParamValidator().validate({"modelId": "m", **body}, shape)
    if report.has_errors():
        raise ValueError(report.generate_report())


def ollama(body: Body) -> None:
    for message in body["messages"]:
        message["images"] = [{"value": image} for image in message.get("images", [])]
        fits("ollama._types.Message", OLLAMA_ONLY)(message)
    fits("ollama._types.ChatRequest", OLLAMA_ONLY)(body)


OPENAI = fits("openai.types.chat.completion_create_params.CompletionCreateParamsStreaming")
OPENAI_EMBEDDINGS = fits("openai.types.EmbeddingCreateParams")
# The checks of a chat and of embeddings. Bedrock's SDK says nothing of what an embedding model takes.
CHECKS: dict[str, tuple[Check, Check | None]] = {
    "openai": (OPENAI, OPENAI_EMBEDDINGS),
    "azure": (OPENAI, OPENAI_EMBEDDINGS),
    "openaiResponses": (
        fits("openai.types.responses.response_create_params.ResponseCreateParamsStreaming"),
        OPENAI_EMBEDDINGS,
    ),
    "anthropic": (fits("anthropic.types.message_create_params.MessageCreateParamsStreaming", ANTHROPIC_ONLY), None),
    "gemini": (gemini, gemini_embeddings),
    "mistral": (
        fits("mistralai.client.models.ChatCompletionStreamRequest"),
        fits("mistralai.client.models.EmbeddingRequest"),
    ),
    "ollama": (ollama, fits("ollama._types.EmbedRequest")),
    "bedrock": (bedrock, None),
}


def main() -> int:
    failed = 0
    for provider, (chat, embeddings) in CHECKS.items():
        (snapshot,) = SNAPSHOTS.glob(f"*__{provider}.snap")
        for line in snapshot.read_text().split("---\n")[2].splitlines():
            path, _, rest = line.partition(" ")
            check = embeddings if "embed" in path.lower() or path.endswith("invoke") else chat
            if check is None:
                continue
            try:
                check(json.loads(rest.partition("} ")[2]))
                print(f"ok    {provider} {path}")
            except (ValueError, KeyError) as error:
                failed += 1
                print(f"FAIL  {provider} {path}: {error!s:.2000}")
    return min(failed, 1)


if __name__ == "__main__":
    sys.exit(main())
