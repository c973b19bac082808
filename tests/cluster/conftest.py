import pytest

from tests.conftest import unavailable
from tests.testbed import cluster


@pytest.fixture(autouse=True)
def etcd_is_installed():
    if not cluster.ETCD.exists():
        unavailable("etcd is not installed; ./dev test fetches it")
