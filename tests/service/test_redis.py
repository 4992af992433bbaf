"""Redis can only help."""

import itertools
import random
import re
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis

from densor.registry.store import Registry
from densor.service.runtime.cache import MissStorm
from tests.servers import eventually, free_port, redis_server, running
from tests.service.traffic import about

masses = itertools.count(3001)


class Site:
    """A server with no cache of its own, so that every hit comes from Redis."""

    def __init__(self, stack, registry):
        self.stack, self.registry, self.port = stack, registry, free_port()
        self.redis = stack.enter_context(redis.Redis("127.0.0.1", self.port))
        url = f"redis://127.0.0.1:{self.port}"
        self.server = stack.enter_context(running(registry.root, redis_url=url, cache_mb=0))
        self.process = None

    def start_redis(self):
        self.process = self.stack.enter_context(redis_server(self.port)).process

    def score(self, record, **options):
        return self.server.http.post("/log_prob", json={"records": [record], **options}).raise_for_status()

    def cached(self, record, **options):
        def hit():
            response = self.score(record, **options)
            return response.headers["x-cache"] == "hit" and response

        return eventually(hit)

    def empty(self):
        self.cached({"body_mass_g": next(masses)})  # Any earlier write has landed by now.
        self.redis.flushall()


both_transports = pytest.mark.usefixtures("transport")


@pytest.fixture(scope="module")
def site(stocked, tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    with ExitStack() as stack:
        site = Site(stack, Registry(shutil.copytree(stocked, tmp_path_factory.mktemp("redis") / "models")))
        site.start_redis()
        yield site


@both_transports
def test_answers_stay_right_while_redis_refuses_hangs_and_returns(site, penguins_model):
    def assert_right():
        for mass in itertools.islice(masses, 20):
            [result] = site.score(record := {"body_mass_g": mass}).json()["results"]
            assert result["log_prob"] == about(penguins_model.log_prob(record)[0])

    site.cached({"body_mass_g": next(masses)})
    site.process.kill()
    site.process.wait()
    assert_right()
    assert site.server.metric("densor_redis_up") == 0

    site.start_redis()
    site.cached({"body_mass_g": next(masses)})
    site.process.send_signal(signal.SIGSTOP)
    assert_right()
    eventually(lambda: site.server.metric("densor_redis_up") == 0)
    assert_right()

    site.process.send_signal(signal.SIGCONT)
    site.cached({"body_mass_g": next(masses)})
    assert site.server.metric("densor_redis_up") == 1


def test_entries_expire_and_show_nothing_of_a_record(site):
    answer = site.cached({"species": "Gentoo", "body_mass_g": 987654}, explain=True)

    assert b"987654" in answer.content
    for name in site.redis.scan_iter():
        assert 0 < site.redis.ttl(name) <= 3600
        assert not any(text in name + site.redis.get(name) for text in (b"Gentoo", b"987654", b"log_prob"))


@both_transports
def test_a_corrupt_or_misplaced_entry_is_a_miss(site):
    site.empty()
    site.cached({"body_mass_g": next(masses)})
    [anothers] = site.redis.mget(site.redis.keys())
    for damage in (b"", b"junk", anothers):
        right = site.cached(record := {"body_mass_g": next(masses)})
        for name in site.redis.scan_iter():
            site.redis.set(name, damage)

        again = site.score(record)
        assert (again.headers["x-cache"], again.content) == ("miss", right.content)


@both_transports
def test_large_answers_and_unseeded_samples_are_not_stored(site):
    site.empty()
    site.server.http.post("/sample", json={"n": 3})
    site.server.http.post("/sample", json={"n": 10_000, "seed": 1})
    site.cached({"body_mass_g": next(masses)})

    assert site.redis.dbsize() == 1


def test_a_storm_of_misses_mostly_passes_redis_by_until_hits_return_or_it_calms():
    storm, rng, clock = MissStorm(), random.Random(0), [1.0]

    def share_asked(rate, hit_share):
        asked = []
        for _ in range(4 * rate):
            clock[0] += 1 / rate
            asked.append(storm.lets_through(rng.randbytes(32), clock[0]))
            storm.hits += asked[-1] and rng.random() < hit_share
        return sum(asked[-rate:]) / rate

    assert share_asked(1000, hit_share=0) == 1
    assert 0 < share_asked(10_000, hit_share=0) < 0.03
    assert share_asked(10_000, hit_share=0.3) == 1
    assert share_asked(10_000, hit_share=0) < 0.03
    assert share_asked(100, hit_share=0) == 1


def test_the_documented_acl_is_enough_and_the_log_names_a_cause(site, stocked):
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")
    rule = re.search(r"ACL SETUSER .*", manual)[0].replace("PASSWORD", "secret")
    with running(stocked, redis_url=f"redis://densor:secret@127.0.0.1:{site.port}/2", cache_mb=0) as server:
        eventually(lambda: "invalid username-password" in server.log_path.read_text())
        site.redis.execute_command(*rule.split())

        assert eventually(lambda: server.http.post("/sample", json={"seed": 1}).headers["x-cache"] == "hit")
        assert "secret" not in server.log_path.read_text()


def test_a_rebuilt_registry_gets_no_stale_answer(site, other_model, records):
    """It changes the registry, so it comes last."""
    before = site.cached(records[0]).json()
    shutil.rmtree(site.registry.root)
    site.registry.register("penguins", other_model)

    def rebuilt():
        answer = site.server.http.post("/log_prob", json={"records": records[:1]}).json()
        return "results" in answer and answer != before and answer

    after = eventually(rebuilt)
    assert after["version"] == before["version"] == 1
    assert after["results"][0]["log_prob"] == about(other_model.log_prob(records[:1])[0])
