import sys
from pathlib import Path

import pytest

from tests.testbed import launch, nccl

SOURCE = nccl.ROOT / "python/src"
sys.path.insert(0, str(SOURCE))


@pytest.fixture(scope="session")
def recorder(tmp_path_factory):
    """A library with the plugin's name that prints the hints that it is given."""
    library = tmp_path_factory.mktemp("recorder") / "libnccl-net-echelon.so"
    include = nccl.ROOT / "nccl-plugin/hints/include"
    options = ["-std=c99", "-Wall", "-Werror", "-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    launch.run(["gcc", *options, "-I", include, Path(__file__).with_name("recorder.c"), "-o", library])
    return library
