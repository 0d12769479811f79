import json
import time
from email.utils import formatdate

import pytest

from agent_core.llm.errors import classify


@pytest.mark.parametrize(
    ("status", "code", "message", "cause"),
    [
        (400, "", "API key not valid. Please pass a valid API key.", "key"),
        (
            403,
            "unsupported_country_region_territory",
            "Country, region, or territory not supported",
            "forbidden",
        ),
        (403, "model_not_found", "The project does not have access to this model", "forbidden"),
        (403, "", "Your chosen model requires moderation and your input was flagged", "refused"),
        (403, "", "Your API key was reported as leaked", "key"),
        (402, "", "Insufficient Balance", "billing"),
        (400, "Arrearage", "Access denied", "billing"),
        (403, "AccountOverdueError", "The request failed", "billing"),
        (429, "exceeded_current_quota_error", "Suspended", "billing"),
        (429, "insufficient_quota", "You exceeded your current quota", "billing"),
        (429, "insufficient_quota", "You exceeded your current quota: error-code#token-limit", "unavailable"),
        (429, "", "Too many tokens, please wait", "unavailable"),
        (400, "", "Model Not Exist", "unknown_model"),
        (404, "", "No endpoints found that support image input", "refused"),
        (500, "", "Conversation roles must alternate", "refused"),
        (400, "", "Range of input length should be [1, 30720]", "too_long"),
        (400, "", "Total tokens of image and text exceed max message tokens", "too_long"),
        (400, "", "Your request exceeded model token limit: 262144", "too_long"),
        (None, "", "The request exceeds the available context size", "too_long"),
        (None, "data_inspection_failed", "Inappropriate content", "refused"),
    ],
)
def test_providers_words_are_understood(status, code, message, cause):
    body = {"error": {"code": code, "message": message}}
    for sent in (body, [body], body["error"]):
        error = classify(status, json.dumps(sent), {})
        assert error.cause == cause and str(error).endswith(message)


def test_the_cause_behind_a_router_is_shown():
    raw = json.dumps({"error": {"message": "prompt is too long: 9 > 8"}})
    body = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}
    error = classify(400, json.dumps(body), {})
    assert (error.cause, str(error)) == (
        "too_long",
        "HTTP 400: Provider returned error: prompt is too long: 9 > 8",
    )


def test_every_form_of_retry_after():
    def wait(value, body="", name="retry-after"):
        return classify(429, body, {name: value}).retry_after

    assert [wait("7"), wait("1.5"), wait("250", name="retry-after-ms")] == [7, 1.5, 0.25]
    assert 3000 < wait(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert wait("", '{"retryDelay": "12s"}') == 12
    assert [wait(value) for value in ("soon", "nan", "-1", "")] == [None] * 4
