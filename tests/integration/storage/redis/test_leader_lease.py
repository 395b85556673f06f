import pytest

from armlane.storage.redis.leader_lease import LEASE_SECONDS, LeaderLease

pytestmark = pytest.mark.anyio


@pytest.fixture
def lease(redis):
    return LeaderLease(redis)


async def test_only_the_holder_can_renew_the_lease(lease):
    assert await lease.acquire("a")
    assert not await lease.acquire("b")
    assert await lease.acquire("a")


async def test_released_lease_can_be_acquired(lease):
    await lease.acquire("a")
    await lease.release("a")
    assert not await lease.has_leader()
    assert await lease.acquire("b")


async def test_another_worker_cannot_release_the_lease(lease):
    await lease.acquire("a")
    await lease.release("b")
    assert await lease.has_leader()


async def test_lease_has_an_expiry(lease, redis):
    await lease.acquire("a")
    assert 0 < await redis.execute("TTL", redis.make_key("lease")) <= LEASE_SECONDS


async def test_lease_works_when_redis_is_full(full_redis):
    lease = LeaderLease(full_redis)
    assert await lease.acquire("a")
    assert not await lease.acquire("b")
    await lease.release("a")
    assert await lease.acquire("b")
