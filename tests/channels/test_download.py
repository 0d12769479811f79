import aiohttp
import pytest
from aiohttp import web

from channels.download import save
from channels.errors import PermanentError, TransientError
from channels.messages import Attachment
from tests.fakes.server import LoopbackServer
from tests.fakes.telegram_api import SIGN_IN_PAGE

EXPORT = "\ufeff<html><body><table><tr><td>1</td></tr></table></body></html>"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "saved"


async def download(target, handler, name="", size=None, limit=2**20):
    server = LoopbackServer()
    server.app.router.add_get("/", handler)
    async with server, aiohttp.ClientSession() as session, session.get(server.url) as response:
        return await save(response, Attachment("handle", name, size), target, limit)


def serving(**response):
    async def handler(request):
        return web.Response(**response)

    return handler


@pytest.mark.parametrize(
    "parameter",
    ["filename*=UTF-8''%E5%AD%A3%E5%BA%A6.csv", 'filename="%E5%AD%A3%E5%BA%A6.csv"', 'filename="季度.csv"'],
)
async def test_the_header_names_a_nameless_file(target, parameter):
    handler = serving(body=b"a,b", headers={"Content-Disposition": f"attachment; {parameter}"})
    assert await download(target, handler) == "季度.csv"
    assert await download(target, handler, "own.csv") == "own.csv"
    assert target.read_bytes() == b"a,b"


@pytest.mark.parametrize(
    ("page", "name", "size"),
    [
        (SIGN_IN_PAGE, "a.pdf", None),
        (SIGN_IN_PAGE, "a.xls", None),
        (SIGN_IN_PAGE, "a.html", 9),
        (EXPORT, "", None),
    ],
)
async def test_a_web_page_is_not_saved_in_place_of_the_file(target, page, name, size):
    with pytest.raises(PermanentError, match="web page"):
        await download(target, serving(text=page, content_type="text/html"), name, size)
    assert not target.exists()


@pytest.mark.parametrize(
    ("page", "name", "size"),
    [(EXPORT, "a.XLS", None), (SIGN_IN_PAGE, "login.html", None), (SIGN_IN_PAGE, "a.txt", len(SIGN_IN_PAGE))],
)
async def test_files_that_really_are_html_are_kept(target, page, name, size):
    await download(target, serving(text=page, content_type="text/html"), name, size)
    assert target.read_bytes() == page.encode()


@pytest.mark.parametrize("announced", [True, False])
async def test_the_limit_holds_and_is_stated(target, announced):
    async def chunks():
        yield b"x" * (2**20 + 1)

    with pytest.raises(PermanentError, match="limit of 1 MB"):
        await download(target, serving(body=b"x" * (2**20 + 1) if announced else chunks()))
    assert not target.exists()


@pytest.mark.parametrize(
    ("status", "kind"), [(404, PermanentError), (429, TransientError), (502, TransientError)]
)
async def test_a_failed_download_is_classified(target, status, kind):
    with pytest.raises(kind, match=str(status)):
        await download(target, serving(status=status))


async def test_a_download_that_breaks_off_leaves_no_file(target):
    async def handler(request):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    with pytest.raises(TransientError, match="broke off"):
        await download(target, handler)
    assert not target.exists()
