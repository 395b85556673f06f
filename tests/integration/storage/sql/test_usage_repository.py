from armlane.storage.sql.usage_repository import UsageRepository

HOUR = 3600


def test_growth_is_measured_from_oldest_sample_of_last_day(database, items, rng):
    repository = UsageRepository(database)
    for hour in (0, 10, 10.5):
        repository.record_size(now=hour * HOUR)
    items.upsert_items([{"item_id": str(n), "title": rng.bytes(500).hex()} for n in range(2000)])
    repository.record_size(now=30 * HOUR)
    usage = repository.get_usage(now=30 * HOUR)
    assert usage.growth_seconds == 20 * HOUR
    # Half of the 2 MB written, because autovacuum can shrink PostgreSQL's own tables meanwhile.
    assert 1_000_000 < usage.growth_bytes < usage.size_bytes
