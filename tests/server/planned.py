"""Servers that have small plans, and a model for their sandboxes to call."""

import json

from server.serving import Served

PLANS = """
[plans.roomy]
extends = "enterprise"
api_calls = "none"

[plans.twenty]
api_calls = "20/hour"

[plans.brief]
api_calls = "4/2s"

[plans.three]
extends = "roomy"
sandboxes = 3
storage = "10KB"
model_calls = "3/hour"

[plans.narrow]
extends = "roomy"
requests_in_flight = 1

[plans.moment]
extends = "roomy"
compute_minutes = 0.01

[plans.dollar]
extends = "roomy"
budget = 1

[models]
hosts = ["llm.test"]

[prices]
"penny-*" = { input = 10_000, output = 10_000, cache_read = 1000 }
"""
TOKEN = "the-operators-token"

ASK = """
import http.client, json, ssl

def ask(url, body, path="/v1/chat/completions", headers={}, method="POST", lines=None, context=None):
    connection = http.client.HTTPSConnection(url.removeprefix("https://"), context=context)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
    answer = connection.getresponse()
    data = b"".join(answer.readline() for _ in range(lines)) if lines else answer.read()
    answer.close(), connection.close()
    return {"status": answer.status, "headers": dict(answer.headers), "text": data.decode("latin-1")}
"""


def planned(folders, stack, services=None):
    """It is not yet started."""
    (plans := (home := folders.mktemp("planned")) / "plans.toml").write_text(PLANS)
    served = Served(home, "--plans", plans, services={"FUMEHOOD_METRICS_TOKEN": TOKEN, **(services or {})})
    stack.callback(served.stop)
    return served


def reaching(model, ca, **keys):
    return {
        "network": {"allow": [model.address], "hosts": {model.name: "127.0.0.1"}, "ca_file": str(ca.file)}
        | keys
    }


def cells(client, **options):
    """Runs code in a new sandbox, in which `ask` is defined."""
    made = client.post("/v1/sandboxes", json=options)
    assert made.status_code == 201, made.text

    def run(code, **inputs):
        path = f"/v1/sandboxes/{made.json()['id']}/run_code"
        result = client.post(path, json={"code": code, "inputs": inputs}).json()
        assert result.get("ok"), result
        return result["value"]

    run(ASK)
    return run


def completion(given=10, output=20, model="penny-1"):
    message = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": given, "completion_tokens": output, "total_tokens": given + output}
    return json.dumps({"model": model, "choices": [message], "usage": usage}).encode()


def usage(member):
    answer = member.admin.get("/v1/usage")
    assert answer.status_code == 200, answer.text
    return answer.json()
