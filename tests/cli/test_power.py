"""Energy, heat, telemetry, slack and power budgets."""

import json

import pytest

from bench.gpu_accuracy import ZEUS
from tests.cli.test_commands import EXAMPLES, echelon
from tests.cli.test_compute import GPT, fair, write
from tests.testbed import launch

LONG = {"batch": {"global": 32}}


def power(*arguments):
    return json.loads(echelon("power", *arguments, "--json").stdout)


def test_energy_is_power_over_time_and_a_limit_trades_one_for_the_other(tmp_path):
    free, capped = (fair(write(tmp_path, LONG), *flags) for flags in ([], ["--power-limit", "250W"]))
    for run, limit in ((free, 400), (capped, 250)):
        assert run["energy_j"] == pytest.approx(run["mean_power_w"] * run["end_s"])
        assert 4 * 85 < run["mean_power_w"] < run["peak_power_w"] <= 4 * limit + 0.01
    assert capped["end_s"] > 1.05 * free["end_s"] and capped["energy_j"] < free["energy_j"]


def test_a_hot_gpu_throttles_and_delays_its_pipeline(tmp_path):
    cool = fair(write(tmp_path, LONG))
    file = write(tmp_path, LONG | {"inlets": [{"rank": 1, "inlet": "62C"}]})
    hot = fair(file)
    assert cool["jobs"][0]["temperature_c"] < 80
    assert hot["jobs"][0]["temperature_c"] == pytest.approx(85, abs=0.5)
    assert hot["end_s"] > 1.1 * cool["end_s"] and hot["gpu_busy"] < cool["gpu_busy"]
    assert "1 GPU below the usual clock. Rank 1 " in echelon("sim", file).stderr
    assert echelon("plan", file, "--json").stdout != echelon("plan", write(tmp_path, LONG), "--json").stdout


def test_telemetry_is_recorded_and_never_overwritten(tmp_path):
    folder = tmp_path / "readings"
    command = launch.with_variables(
        launch.STANDIN_NVML, [launch.ECHELON, "telemetry", folder, "--duration", "200ms", "--first-rank", "2"]
    )
    launch.run(command)
    values = {
        file.name: {row.split(",")[1] for row in file.read_text().splitlines()} for file in folder.iterdir()
    }
    assert len(values) == 14
    assert [values[f"{name}_2.csv"] for name in ("gpu_power", "gpu_thermal", "sm_clock", "mem_power")] == [
        {"400"},
        {"71"},
        {"1400"},
        {"-1"},
    ]
    assert "exists already" in launch.run(command, 2).stderr
    assert "recorded" in echelon("sim", write(tmp_path), "--telemetry", folder).stdout.lower()


def test_recorded_clocks_drive_a_run(tmp_path):
    (tmp_path / "sm_clock_2.csv").write_text("100.0,900\r\n100.05,-1\r\n100.1,900\r\n100.15,")
    file = write(tmp_path, LONG)
    assert fair(file, "--telemetry", tmp_path)["end_s"] == fair(file)["end_s"]
    assert fair(file, "--telemetry", tmp_path, "--drive")["end_s"] > 1.2 * fair(file)["end_s"]
    (tmp_path / "gpu_power_0.csv").write_text("1,300\n2,warm\n3,300\n")
    assert "gpu_power_0.csv:2: " in echelon("sim", file, "--telemetry", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "time,value\n0,300\n1,\n2,NaN\n3,300\n",
        "value,time\n300,0\n300,1\n",
        "\ufeff,Timestamp,power\r\n0,10,300\r\n1,11,[N/A]\r\n2,12,300\r\n",
        "time;value\n0;300\nvalue;time\n300;1\n",
    ],
    ids=["gaps", "order", "index", "joined"],
)
def test_telemetry_with_gaps_or_other_columns(text, tmp_path):
    (tmp_path / "gpu_power_0.csv").write_text(text)
    report = echelon("sim", write(tmp_path), "--policy", "fair", "--json", "--telemetry", tmp_path).stdout
    assert json.loads(report)["telemetry"]["gpu_power_w"] == 300


def test_telemetry_with_several_columns_must_name_its_value(tmp_path):
    (tmp_path / "gpu_power_0.csv").write_text("time,gpu,watts\n0,0,300\n")
    message = echelon("sim", write(tmp_path), "--telemetry", tmp_path, status=2).stderr
    assert "gpu_power_0.csv:1: the header does not say which column" in message


def test_slack_saves_energy_and_leaves_the_busiest_stage_alone():
    job = power(EXAMPLES / "uneven-pipeline.yaml")["jobs"][0]
    assert job["slowed_iteration_j"] <= 0.9 * job["iteration_j"]
    assert job["slowed_iteration_s"] <= 1.005 * job["iteration_s"]
    assert job["clocks_mhz"][0] > max(job["clocks_mhz"][1:])


def test_a_job_with_no_slack_is_promised_nothing(tmp_path):
    file = write(tmp_path, {"parallel": {}, "model": "gpt2-xl"})
    assert "no slack" in echelon("power", file, "--slowdown", "0%").stdout


def test_the_job_with_a_deadline_gets_the_power(tmp_path):
    seconds = fair(write(tmp_path, LONG))["end_s"]
    job = GPT | LONG | {"iterations": 400}
    jobs = [job | {"name": "urgent", "deadline": f"{1.04 * 400 * seconds}s"}, job | {"name": "patient"}]
    (tmp_path / "two.yaml").write_text(json.dumps({"topology": "dgx-a100", "jobs": jobs}))
    controller, equal = power(tmp_path / "two.yaml", "--budget", "75%")["runs"]
    assert (controller["missed"], equal["missed"]) == (0, 1)
    assert controller["tracking_error"] < 0.02
    assert power(tmp_path / "two.yaml", "--budget", "100W")["runs"][0]["steps_out_of_reach"] > 0


def test_the_controller_beats_an_equal_split_on_measured_curves(data):
    curves = [f"--curves={data / 'measured' / file}" for file in ZEUS.values()]
    controller, equal = power(*curves, "--budget", "80%", "--gpus", 128, "--seed", 77)["runs"]
    assert controller["tracking_error"] < 0.01
    assert controller["missed"] <= 0.785 * equal["missed"]
