"""Celery, with a real worker process."""

import subprocess
import sys
from pathlib import Path

import pytest
from celery import chord

from celery_tasks import app, divide, total


@pytest.fixture(scope="module", autouse=True)
def admin():
    """Takes the place of the fixture that empties the server, which now holds the worker's queues."""


@pytest.fixture(scope="module", autouse=True)
def worker():
    command = [sys.executable, "-m", "celery", "--app=celery_tasks", "worker", "--concurrency=2"]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as process:
        yield
        process.terminate()


def test_a_chain_passes_its_results_on():
    assert (divide.s(100, 5) | divide.s(4)).delay().get(timeout=60) == 5


def test_a_chord_gathers_the_results_of_both_processes():
    assert chord(divide.s(2 * n, 2) for n in range(50))(total.s()).get(timeout=60) == 1225


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        divide.delay(1, 0).get(timeout=60)


def test_a_delayed_task_runs_and_its_result_can_be_forgotten():
    result = divide.apply_async((9, 3), countdown=0.2, priority=6)
    assert result.get(timeout=60) == 3
    result.forget()
    assert app.AsyncResult(result.id).state == "PENDING"


def test_the_worker_answers_a_broadcast():
    (replies,) = app.control.ping(timeout=60, limit=1)
    assert list(replies.values()) == [{"ok": "pong"}]
