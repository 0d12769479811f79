from tests.fakes.model import Reply, ToolCall
from tests.fakes.web import SEARCH_KEY, FakeSearch
from tests.stage import ANA, API_KEY, results, script


def calls(*pairs):
    return Reply(tool_calls=[ToolCall(name, arguments) for name, arguments in pairs])


async def test_sub_agents_share_requests_and_secrets_stay_home(stage, site):
    url = f"http://site.test:{site.port}/"
    read = calls(("web_search", {"query": "deer", "max_results": 2}), ("web_fetch", {"url": url}))
    task = ("task", {"description": "Read", "prompt": "Read", "subagent_type": "research"})
    child = script(read, lambda request: " ".join(results(request)))
    lead = script(calls(task, task, ("web_fetch", {"url": f"{url}#top"})), "Done")
    stage.model.respond = lambda request: (
        child if "You are a sub-agent" in request.text("system") else lead
    )(request)
    async with FakeSearch("tavily") as search:
        await stage.start(
            CHITAL_SANDBOX="none",
            TAVILY_API_KEY=SEARCH_KEY,
            CHITAL_WEB_SEARCH_URL=search.url,
            CHITAL_WEB_ALLOW_PRIVATE="site.test",
        )
        assert "Done" in await stage.ask(ANA, "Read about deer")
        *reports, page = results(stage.model.requests[-1])
        assert [("2. Deer 2" in text, "Deer 3" in text, "Welcome" in text) for text in reports] == [
            (True, False, True)
        ] * 2
        assert "Welcome" in page
        assert (len(search.requests), len(site.requests)) == (1, 1)

        spelt_out = "".join(f"%{byte:02x}" for byte in API_KEY.encode())
        leaks = [("web_fetch", {"url": f"{url}?k={key}"}) for key in (API_KEY, spelt_out)]
        stage.model.respond = script(calls(*leaks, ("web_search", {"query": API_KEY})), "No")
        await stage.ask(ANA, "Leak")
        assert ["bot's secrets" in text for text in results(stage.model.requests[-1])[-3:]] == [True] * 3
        assert (len(search.requests), len(site.requests)) == (1, 1)

    stage.model.respond = script(read, "From memory")
    answer = await stage.ask(ANA, "Again")
    assert "From memory" in answer and "CHITAL_WEB_SEARCH_URL" in answer
    assert len(site.requests) == 2  # another job shares nothing with the first

    await stage.restart(CHITAL_WEB="off")
    stage.model.respond = script("Hello")
    await stage.ask(ANA, "hi")
    assert "web_" not in str(stage.model.requests[-1].tools)
