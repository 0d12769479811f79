"""What the console is given in place of Markdown."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gateway import markdown_tree

TAGS = "p h1 h2 h3 h4 h5 h6 strong em s code pre br hr ul ol li blockquote a table thead tbody tr th td"
PIECES = [
    *"*_`#>|-![]()<\n x",
    "```",
    "~~",
    "1. ",
    "](javascript:x)",
    "](https://a.test)",
    "<img src=x>",
    "\n|-|\n",
]


def node(tag, *children, **details):
    return {"tag": tag, "children": list(children), **details}


def elements(nodes):
    for one in nodes:
        if isinstance(one, dict):
            yield one
            yield from elements(one["children"])


async def test_markdown_becomes_plain_elements_and_an_image_only_a_link(api):
    texts = ["3. **a** <b>", "|n|\n|-:|\n|`1`|", "```sh\nls\n```", "![cat](https://a.test/c.png) [x](data:y)"]

    listed, table, code, links = (await api.post("/api/markdown", {"texts": texts}))["trees"]

    assert listed == [node("ol", node("li", node("strong", "a"), " <b>"), start=3)]
    assert node("td", node("code", "1"), align="right") in elements(table)
    assert code == [node("pre", "ls")]
    assert links == [node("p", node("a", "cat", href="https://a.test/c.png"), " [x](data:y)")]
    assert "deep" in str(await api.post("/api/markdown", {"texts": ["*" * 2_000 + "deep" + "*" * 2_000]}))
    await api.post("/api/markdown", {"texts": ["x" * markdown_tree.MAX_REQUEST_CHARS, "x"]}, status=413)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_no_text_gives_another_tag_or_kind_of_link(text):
    for element in elements(markdown_tree._tree(text)):
        assert element["tag"] in TAGS.split()
        assert element.get("href", "https://").startswith("https://")
