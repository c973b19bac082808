"""The learner in the simulator, and stored recordings."""

import json
import re

import pytest

from bench import harm
from bench.learner import KINDS, gains_in, random_scenario
from tests.cli.test_commands import EXAMPLES, echelon
from tests.testbed import nccl
from tests.traces.replaying import operations_in, replay, written

RECORDING = nccl.ROOT / "tests/formats/recording-v1"


def test_it_finds_what_roles_get_wrong():
    gains = gains_in(EXAMPLES / "blocking-allreduce.yaml", "static,learned,echelon", "--effort", 0.1)
    assert gains["echelon"] > 1.05 * gains["static"]
    assert gains["learned"] - 1 > 0.9 * (gains["echelon"] - 1) > 0


def test_it_improves_on_roles_in_a_pipeline():
    gains = gains_in(EXAMPLES / "testbed-pipeline.yaml", "static,learned")
    assert gains["learned"] > 1.01 * gains["static"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_it_does_no_harm(kind, seed, tmp_path):
    gains = gains_in(written(tmp_path / "s.yaml", random_scenario(kind, seed)), "learned")
    assert gains["learned"] >= 0.995


@pytest.mark.parametrize("classes", [1, 4])
def test_classes_do_not_rank_jobs_that_nobody_planned_together(classes):
    assert harm.slowest_job(harm.SCENARIOS / "classes-between-jobs.yaml", classes) >= 0.98


def test_the_default_is_one_class_as_in_the_plugin():
    assert json.loads(echelon("sim", EXAMPLES / "demo.yaml", "--effort", 0, "--json").stdout)["classes"] == 1


def test_a_stored_recording_replays_in_the_time_that_it_took():
    assert operations_in(RECORDING) == {"allreduce": (10, 20e6), "send": (2, 12e6), "recv": (2, 12e6)}
    report = json.loads(echelon("replay", RECORDING, "--policy", "fair", "--json").stdout)
    assert report["runs"][0]["jobs"][0]["iteration_s"] == pytest.approx(0.9225, rel=0.03)
    assert replay(RECORDING, "--link-rate", "100Mbps")["runs"][0]["end_s"] > 1.3


def test_the_links_rate_is_found_though_every_large_collective_shared_it():
    """`echelon demo` recorded this on links of 200 Mbit/s, and then measured a gain of 1.12."""
    flags = ["--policy", "fair,learned", "--json"]
    fair, learned = json.loads(echelon("replay", nccl.ROOT / "tests/traces/contended", *flags).stdout)["runs"]
    assert fair["jobs"][0]["iteration_s"] == pytest.approx(1.452, rel=0.03)
    assert learned["gain"] == pytest.approx(1.12, abs=0.03)


@pytest.mark.parametrize("recording", [RECORDING, nccl.ROOT / "tests/traces/buffered"])
def test_the_links_rate_is_not_raised_by_bytes_that_were_still_in_a_buffer(recording):
    """Both were recorded on links of 200 Mbit/s, where TCP's headers leave 191."""
    said = echelon("replay", recording, "--policy", "fair").stderr
    assert float(re.search(r"its own ([\d.]+) Mbit/s link", said)[1]) == pytest.approx(191, rel=0.04)


def test_top_says_when_nothing_runs(tmp_path):
    assert echelon("top", tmp_path).stdout.startswith("No process")
