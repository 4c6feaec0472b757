from datetime import timedelta

from controller.model.backoff import exponential_backoff


def test_the_wait_doubles_up_to_the_limit():
    assert [exponential_backoff(0.5, n, 3.0) for n in range(5)] == [0.5, 1, 2, 3, 3]


def test_any_number_of_failures_gives_the_limit_and_no_overflow():
    hour = timedelta(hours=1)
    assert exponential_backoff(timedelta(minutes=5), 10_000, hour) == hour
