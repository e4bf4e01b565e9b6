"""Debian's Sidekiq, with a real worker process."""

import os
import subprocess
from pathlib import Path

import pytest

JOBS = Path(__file__).with_name("sidekiq_jobs.rb")


@pytest.fixture
def ruby(url, admin):
    """Runs Ruby code beside a worker, and gives what it printed."""
    options = {"env": os.environ | {"REDIS_URL": url}, "text": True}
    command = ["debian-ruby", "-S", "sidekiq", "--require", JOBS, "--concurrency", "4"]
    with subprocess.Popen(command, **options) as worker:
        yield lambda code: subprocess.check_output(
            ["debian-ruby", "-r", JOBS, "-e", code], **options
        )
        worker.terminate()


def test_each_job_runs_once_whether_now_or_later(ruby, admin, wait_until):
    ruby("100.times { |n| Double.perform_async(n) }; Double.perform_in(0.2, 100)")
    wait_until(lambda: admin.llen("doubled") == 101)
    assert sorted(map(int, admin.lrange("doubled", 0, -1))) == list(range(0, 202, 2))
    assert ruby("print Sidekiq::ProcessSet.new.size, Sidekiq::Queue.new.size") == "10"


def test_a_failed_job_is_kept_among_the_dead(ruby, admin, wait_until):
    ruby("Jam.perform_async")
    wait_until(lambda: admin.zcard("dead") == 1)
    assert ruby("print Sidekiq::DeadSet.new.first['error_message']") == "out of paper"
