import os
import shutil

import pytest

from tests.testbed import launch, nccl, samples


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip this: {reason}")
    pytest.skip(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps on one worker the tests that write in build/, and those that share a module's fixture.

    Long tests start first, so that no worker is left running one alone at the end.
    """
    for item in items:
        if item.path.name in ("test_manual.py", "test_packages.py"):
            item.add_marker(pytest.mark.xdist_group("build"))
            item.add_marker(pytest.mark.long)
        elif item.path.name in ("test_torch.py", "test_monitoring.py", "test_reports.py"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.write_sep(
            "!", f"{len(skipped)} TESTS WERE SKIPPED, so this run is incomplete", red=True, bold=True
        )


@pytest.fixture
def release(request):
    """The NCCL release that the test is parametrised with, or else the newest."""
    chosen = getattr(request, "param", nccl.newest())
    if chosen is None or nccl.library(chosen) is None:
        unavailable(
            f"NCCL {chosen or ''} is not installed; ./dev fetches it where micromamba, mamba or conda is"
        )
    return chosen


@pytest.fixture
def port():
    with launch.reserved_port() as reservation:
        yield reservation.getsockname()[1]


@pytest.fixture(scope="session")
def data():
    if not samples.FOLDER.is_dir():
        pytest.skip(samples.ABSENT)
    return samples.FOLDER


@pytest.fixture(scope="session")
def namespaces():
    result = launch.run(launch.Bed(1, "1gbit").around(["true"]), None)
    if result.returncode != 0:
        unavailable(f"shaped network namespaces cannot be made: {result.stderr}")


@pytest.fixture(scope="session")
def guest():
    if shutil.which("qemu-system-x86_64") is None:
        unavailable("QEMU is not installed")
    result = launch.run(launch.in_guest(["true"]), None)
    if result.returncode != 0:
        unavailable(f"the Soft-RoCE guest does not start: {result.stderr}")


@pytest.fixture(scope="session")
def portable_plugin():
    if not (nccl.BUILD / "portable/lib/libnccl-net-echelon.so").exists():
        unavailable("the portable plugin is not built; ./dev does that where micromamba, mamba or conda is")


@pytest.fixture(scope="session")
def torch_python():
    python = nccl.CACHE / "torch/bin/python"
    if not python.exists():
        unavailable("PyTorch is not installed; ./dev fetches it where micromamba, mamba or conda is")
    return python
