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
