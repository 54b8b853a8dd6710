"""The client that MCP's conformance suite starts: a flow of `mcp` nodes. Usage: conformance_client.py WEIR URL"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from typing import Any

weir, url = sys.argv[1:]
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))

# Asking for a tool that the server lacks lists its tools, and calls none.
ONLY_LIST = "no-such-tool"
INVALID = [
    *(f"invalid_{kind}_header" for kind in ["empty", "object", "array", "null", "number"]),
    *(f"invalid_duplicate_{kind}_case" for kind in ["same", "diff"]),
    *(f"invalid_{kind}_name" for kind in ["space_in", "colon_in", "non_ascii", "control_char"]),
]
TOOLS = {
    "initialize": [ONLY_LIST],
    "request-metadata": [ONLY_LIST],
    "json-schema-ref-no-deref": ["lookup_user"],
    "tools_call": ["add_numbers"],
    "sse-retry": ["test_reconnection"],
    "http-standard-headers": ["test_headers"],
    "http-invalid-tool-headers": ["valid_tool", *INVALID],
    "sep-2322-client-request-state": [
        f"test_mrtr_{name}" for name in ["echo_state", "no_state", "unrelated", "no_result_type"]
    ],
    "auth/client-credentials-basic": ["test-tool"],
}
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}, "valid_tool": {"region": "north"}, "lookup_user": {"id": "7"}}
# The calls that are meant to fail. The server of `lookup_user` only lists it.
ERRORS = dict.fromkeys([ONLY_LIST, *INVALID], "has no tool") | {"lookup_user": "Method not found"}


def fetch(address: str) -> dict[str, Any]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        return dict(json.load(response))


def oauth2() -> dict[str, Any]:
    """What an administrator would write: Weir is told the token URL, and does not discover it."""
    resource = fetch(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"))
    issuer = fetch(resource["authorization_servers"][0] + "/.well-known/oauth-authorization-server")
    secret = {"secretKeyRef": {"name": "client", "key": "secret"}}
    return {"tokenUrl": issuer["token_endpoint"], "clientId": context["client_id"], "clientSecretFrom": secret}


def manifest(kind: str, spec: dict[str, Any]) -> str:
    body = {"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": "suite"}, "spec": spec}
    return f"---\n{json.dumps(body)}\n"


calls = context.get("toolCalls") or [{"name": name, "arguments": ARGUMENTS.get(name, {})} for name in TOOLS[scenario]]
nodes = []
for call in calls:
    # One scenario offers a null that its own schema forbids, which Weir would refuse to send.
    arguments = {key: value for key, value in call["arguments"].items() if value is not None}
    mcp = {"connection": "suite", "tool": call["name"], "arguments": arguments}
    nodes.append({"name": call["name"], "onError": "skip", "mcp": mcp})
connection = {"url": url} | ({"oauth2": oauth2()} if "client_id" in context else {})

with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
    file.write(manifest("Connection", {"mcp": connection}) + manifest("Flow", {"nodes": nodes}))
    file.flush()
    environment = {"WEIR_SECRET_CLIENT_SECRET": context.get("client_secret", "")}
    run = subprocess.run([weir, "run", file.name, "-o", "json"], env=environment, stdout=subprocess.PIPE, check=True)

for node in json.loads(run.stdout)["status"]["nodes"]:
    error, expected = node.get("error", ""), ERRORS.get(node["name"], "")
    if expected not in error or (error and not expected):
        sys.exit(f"unexpected: {node}")
