"""The `limits` rate limiter, whose scripts reach keys that they do not declare."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from limits import parse, storage, strategies

LIMIT = parse("25 per year")


@pytest.fixture(params=["fixed-window", "moving-window", "sliding-window-counter"])
def limiter(url, request):
    return strategies.STRATEGIES[request.param](storage.storage_from_string(url))


def test_racing_callers_get_exactly_the_limit(limiter):
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(lambda _: limiter.hit(LIMIT, "ada"), range(100))) == 25
    assert limiter.hit(LIMIT, "bob", cost=5)
    remaining = [limiter.get_window_stats(LIMIT, user).remaining for user in ("ada", "bob")]
    assert remaining == [0, 20]


def test_a_limit_lifts_with_time(limiter, wait_until):
    brief = parse("2 per second")
    wait_until(lambda: not limiter.hit(brief, "ada"))
    wait_until(lambda: limiter.hit(brief, "ada"))


def test_a_reset_removes_only_the_limiters_keys(limiter, admin):
    admin.set("other", 1)
    for user in range(50):
        limiter.hit(LIMIT, str(user))
    assert limiter.storage.reset() == 50
    assert admin.keys() == ["other"]
