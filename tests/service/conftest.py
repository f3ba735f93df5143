import socket
import sys

import pytest

from tests.harness import Cluster


@pytest.fixture(scope="session")
def service():
    """A whole service that the tests share. They leave no job running on it."""
    with Cluster() as cluster:
        cluster.http = cluster.start_redis().start_api()
        cluster.start_worker(processes=2)
        yield cluster


@pytest.fixture
def api(service):
    return service.http


@pytest.fixture
def cluster():
    """A Redis for one test to start parts against, and to break."""
    with Cluster() as own:
        yield own.start_redis()


@pytest.fixture
def port():
    """A free one. Linux lets a server take it while it is held, and gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        number = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield number
