"""RQ, with its forking worker in a process of its own. It keeps each job's results in a stream."""

import operator
import subprocess
import sys
from datetime import timedelta

import pytest
import redis
from rq import Queue, Retry


@pytest.fixture
def queue(url, admin):
    command = [sys.executable, "-m", "rq.cli", "worker", "--with-scheduler", "--url", url]
    with redis.Redis.from_url(url) as client, subprocess.Popen(command) as worker:
        yield Queue(connection=client)
        worker.terminate()


def test_jobs_finish_in_the_order_of_their_dependencies(queue, wait_until):
    first = queue.enqueue_in(timedelta(milliseconds=100), operator.mul, 6, 7)
    second = queue.enqueue(operator.add, 1, 2, depends_on=first)
    # This blocks on the stream of results.
    assert second.latest_result(timeout=60).return_value == 3
    assert first.return_value() == 42
    wait_until(lambda: queue.finished_job_registry.count == 2)


def test_a_failing_job_is_tried_again_and_keeps_its_traceback(queue, wait_until):
    job = queue.enqueue(operator.floordiv, 1, 0, retry=Retry(max=2))
    wait_until(lambda: job.id in queue.failed_job_registry)
    job.refresh()
    assert job.retries_left == 0
    assert "ZeroDivisionError" in job.latest_result().exc_string
