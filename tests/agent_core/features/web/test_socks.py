"""The private method of aiohttp that the SOCKS connector overrides."""

import inspect

import aiohttp


def test_aiohttp_still_opens_connections_through_the_overridden_method():
    parameters = inspect.signature(aiohttp.TCPConnector._wrap_create_connection).parameters
    caller = inspect.getsource(aiohttp.TCPConnector._create_direct_connection)

    assert {"addr_infos", "req"} <= parameters.keys()
    assert all(use in caller for use in ("self._wrap_create_connection(", "ssl=", "server_hostname="))
