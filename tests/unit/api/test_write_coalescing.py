import asyncio
from unittest.mock import Mock, call

import pytest

from armlane.api.write_coalescing import CoalescingTransport

pytestmark = pytest.mark.anyio


@pytest.fixture
def socket_transport():
    return Mock(is_closing=lambda: False)


async def test_writes_of_one_loop_iteration_are_joined(socket_transport):
    transport = CoalescingTransport(socket_transport, asyncio.get_running_loop())
    transport.write(b"head")
    transport.write(b"body")
    await asyncio.sleep(0)
    assert socket_transport.mock_calls == [call.write(b"headbody")]


async def test_close_flushes_buffer_first(socket_transport):
    transport = CoalescingTransport(socket_transport, asyncio.get_running_loop())
    transport.write(b"head")
    transport.close()
    assert socket_transport.mock_calls == [call.write(b"head"), call.close()]
