"""`run.sh` starts these tests, in a network namespace where no port is taken."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from podman import IMAGE, Podman
from support import DEPLOY, run

# The server would take the variable for one of its settings.
BINARY = Path(os.environ.pop("EBBCACHE_BIN")).resolve()


@pytest.fixture(scope="session")
def binary():
    return BINARY


@pytest.fixture(scope="session")
def store():
    """Holds the Dockerfile's own final stage, built around the local binary."""
    # Podman refuses a long path.
    folder = Path(tempfile.mkdtemp(prefix="podman-"))
    podman = Podman(folder)
    run(DEPLOY / "gather-image.sh", BINARY, podman.context / "image")
    podman.build("scratch", IMAGE)
    yield podman
    shutil.rmtree(folder)


@pytest.fixture
def podman(store):
    yield store
    store.remove_containers()


@pytest.fixture
def spawn():
    """Starts programs that end with the test."""
    children = []

    def start(*command, **options):
        children.append(subprocess.Popen([str(word) for word in command], **options))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()
