"""What an administrator of the database sees and can allow."""

import pytest

from store.errors import LogUnavailableError
from store.locations import logs_at
from store.postgres.tables import schema_of
from tests.store.contract.places import InDatabase
from tests.store.logs import fill


async def test_the_estimated_size_is_near_that_of_the_live_rows(place):
    async with place.writer() as writer:
        await fill(writer, 8000, checkpoint_every=2000)
    with place.connect() as db:
        db.commit()
        db.autocommit = True
        db.execute("VACUUM FULL events, names, postings, checkpoints")
        (size,) = db.execute(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class "
            "WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"
        ).fetchone()
    assert size / 1.5 < writer.size_bytes < size * 1.5


async def test_a_reader_sees_only_the_logs_that_it_was_granted(postgres):
    granted, half, _ = [await InDatabase(postgres.url).filled(3, None) for _ in range(3)]
    postgres.as_admin(f"CREATE ROLE auditor LOGIN PASSWORD '{postgres.password}'")
    granted.execute(
        f"GRANT USAGE ON SCHEMA {schema_of(granted.cluster)}, {schema_of(half.cluster)} TO auditor;"
        f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema_of(granted.cluster)} TO auditor"
    )
    with logs_at(postgres.url.replace("//capstan:", "//auditor:")) as logs:
        assert logs.clusters() == [granted.cluster]
        with logs.reader(granted.cluster) as reader:
            assert reader.verify().events == 3


async def test_a_connection_that_cannot_write_is_not_kept(postgres, place):
    """As after a failover, when the address leads to a standby for a while."""
    async with place.writer() as writer:
        postgres.as_admin("ALTER ROLE capstan SET default_transaction_read_only = on")
        try:
            postgres.as_admin(
                "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity "
                "WHERE usename = 'capstan'"
            )
            with pytest.raises(LogUnavailableError, match="read-only"):
                await fill(writer, 3)
        finally:
            postgres.as_admin("ALTER ROLE capstan RESET default_transaction_read_only")
        await fill(writer, 3)
        assert writer.head.seq == 3
