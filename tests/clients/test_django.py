"""Django's own Redis cache and django-redis, as caches and as session stores."""

from importlib import import_module

import django
import pytest
from django.conf import settings
from django.core.cache import caches
from django.http import HttpResponse
from django.test import RequestFactory, override_settings
from django.views.decorators.cache import cache_page

BACKENDS = {
    "default": "django.core.cache.backends.redis.RedisCache",
    "django-redis": "django_redis.cache.RedisCache",
}


@pytest.fixture(scope="module", autouse=True)
def project(url):
    configured = {
        alias: {"BACKEND": backend, "LOCATION": f"{url}/{database}"}
        for database, (alias, backend) in enumerate(BACKENDS.items(), start=1)
    }
    settings.configure(CACHES=configured, SECRET_KEY="test", ALLOWED_HOSTS=["testserver"])
    django.setup()


@pytest.fixture(params=BACKENDS)
def alias(request):
    return request.param


def test_objects_are_cached_counted_and_expired(alias, wait_until):
    cache = caches[alias]
    assert cache.add("user", {"name": "é"})
    assert not cache.add("user", "other")
    cache.set_many({"a": 1, "b": [2]}, timeout=100)
    assert cache.incr("a", 10) == 11
    assert cache.get_many(["user", "a", "b", "c"]) == {"user": {"name": "é"}, "a": 11, "b": [2]}
    with pytest.raises(ValueError, match="not found"):
        cache.incr("missing")
    cache.delete_many(["a", "b"])
    assert cache.get_or_set("a", "fresh") == "fresh"
    assert cache.touch("user", 1)
    wait_until(lambda: not cache.has_key("user"))


def test_clearing_one_cache_leaves_the_other(alias):
    for cache in caches.all():
        cache.set("k", 1)
    caches[alias].clear()
    assert [name for name in BACKENDS if caches[name].get("k") is None] == [alias]


def test_a_cached_page_is_rendered_once(alias):
    renderings = iter(["first", "second"])
    view = cache_page(100, cache=alias)(lambda request: HttpResponse(next(renderings)))
    assert [view(RequestFactory().get("/")).content for _ in range(2)] == [b"first"] * 2


def test_a_session_is_kept_until_it_is_flushed(alias):
    store = import_module("django.contrib.sessions.backends.cache").SessionStore
    with override_settings(SESSION_CACHE_ALIAS=alias):
        session = store()
        session["cart"] = [1, 2]
        session.save()
        key = session.session_key
        assert store(key)["cart"] == [1, 2]
        session.flush()
        assert "cart" not in store(key)


def test_django_redis_has_its_patterns_deadlines_and_locks():
    cache = caches["django-redis"]
    cache.set_many({f"page:{n}": n for n in range(300)} | {"other": 0}, timeout=100)
    assert len(set(cache.iter_keys("page:*"))) == 300
    assert cache.delete_pattern("page:*") == 300
    assert cache.keys("*") == ["other"]
    assert 0 < cache.ttl("other") <= 100
    assert cache.persist("other")
    assert cache.ttl("other") is None
    with cache.lock("lock"):
        assert not cache.lock("lock").acquire(blocking=False)
    assert cache.lock("lock").acquire(blocking=False)
