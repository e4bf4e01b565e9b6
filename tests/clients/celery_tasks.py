"""A Celery application whose broker and result store are the server under test."""

import os

from celery import Celery

URL = f"redis://127.0.0.1:{os.environ['EBBCACHE_PORT']}"
app = Celery("celery_tasks", broker=f"{URL}/1", backend=f"{URL}/2")


@app.task
def divide(dividend: int, divisor: int) -> int:
    return dividend // divisor


@app.task
def total(numbers: list[int]) -> int:
    return sum(numbers)
