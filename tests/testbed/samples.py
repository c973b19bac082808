"""Other people's traces, topologies and logs, which the project may read but not hold."""

import os
from pathlib import Path

from tests.testbed.nccl import ROOT

FOLDER = Path(os.environ.get("ECHELON_TEST_DATA", ROOT.parent / "shared/data"))
ABSENT = f"there are no public samples in {FOLDER}; set ECHELON_TEST_DATA"
