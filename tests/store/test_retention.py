from store.drivers import InlineDriver
from store.reader import LogReader
from store.retention import RetentionRun
from store.writer import LogWriter
from tests.store.contract.test_retention import by_age, by_size, surviving
from tests.store.logs import at, inline_writer


async def test_a_size_limit_shrinks_the_file(large_log):
    limit = large_log.stat().st_size * 3 // 4
    async with inline_writer(large_log) as writer:
        await writer.retain(by_size(limit), at(0))
    assert large_log.stat().st_size <= limit


async def test_retention_that_is_cut_short_leaves_a_sound_log_and_is_finished_later(large_log):
    driver, policy = InlineDriver(), by_age(1000, 0)
    async with LogWriter(large_log, driver=driver) as writer:
        run, last = RetentionRun(policy, writer.head.time), writer.head.seq
        for _ in range(2):
            assert await driver.run(run.step) is None
    with LogReader(large_log) as reader:
        assert list(reader.read()) == surviving(last, 14_000, 0)
        assert reader.verify().problem is None

    async with inline_writer(large_log) as writer:
        assert (await writer.retain(policy, at(last))).observations == (14_000 - 7680) * 9 // 10
