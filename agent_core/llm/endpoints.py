"""Chooses the API, URL and headers for the requests to a model."""

from yarl import URL

from agent_core.llm.spec import ApiKind, ModelSpec

ANTHROPIC_VERSION = "2023-06-01"
CONNECT_TIMEOUT_SECONDS = 10.0


def first_api(spec: ModelSpec) -> ApiKind:
    """Return the configured API. For `auto`, choose one by the server and the key."""
    if spec.api != "auto":
        return spec.api
    url = URL(spec.base_url)
    is_anthropic = url.host == "api.anthropic.com" or "anthropic" in url.parts
    if is_anthropic or spec.api_key.startswith("sk-ant-"):
        return "anthropic"
    return "responses" if url.host == "api.openai.com" else "chat"


def url_of(spec: ModelSpec, path: str) -> URL:
    """Add a path to the base URL. Its query stays, because Azure names the API's version there."""
    url = URL(spec.base_url)
    return (url / path).with_query(url.query)


def anthropic_root(spec: ModelSpec) -> str:
    """Return the base URL without `/v1`, which Anthropic's paths begin with."""
    return spec.base_url.partition("?")[0].removesuffix("/v1")


def headers(spec: ModelSpec, api: ApiKind = "chat") -> dict[str, str]:
    """Return the headers for each request. Session-wide headers would be sent to the proxy too."""
    url, key = URL(spec.base_url), spec.api_key or "none"
    credentials = {} if url.user else {"authorization": f"Bearer {key}"}
    if api == "anthropic":
        credentials |= {"x-api-key": key, "anthropic-version": ANTHROPIC_VERSION}
    if "api-version" in url.query:  # Azure's deployment URLs take the key in a header of their own
        credentials["api-key"] = key
    return {
        **credentials,
        "content-type": "application/json",
        "accept-encoding": "identity",  # a server that compresses a stream holds it back
        "user-agent": "Chital",
        **{name.lower(): value for name, value in spec.options.get("default_headers", {}).items()},
    }
