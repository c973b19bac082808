"""The page, in headless Chromium, and the files for other tools."""

import csv
import json
import os
import shutil
from collections import defaultdict
from itertools import pairwise

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By

from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import written
from tests.traces.writers import recording

FIGURE = [EXAMPLES / "paper-figure2.yaml", "--enforce", "ideal"]
HOSTILE = "<script>document.title='run'</script><img src=x onerror=alert(1)><!--"
SEND_COLOUR = [0xD5, 0x5E, 0x00]
COUNT_PIXELS = """
const [canvas, colour] = arguments;
// From a copy, as Chromium warns of a canvas that is read twice.
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", { willReadFrequently: true });
copy.drawImage(canvas, 0, 0);
const bytes = copy.getImageData(0, 0, canvas.width, canvas.height).data;
let count = 0;
for (let at = 0; at < bytes.length; at += 4)
  count += colour.every((value, index) => bytes[at + index] === value);
return count;
"""


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in [
        "--headless",
        "--window-size=1400,1600",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_network_conditions(offline=True, latency=0, throughput=0)
        yield driver


class Page:
    def __init__(self, browser, folder, *arguments, command="sim"):
        self.browser = browser
        self.report = json.loads(
            echelon(command, *arguments, "--json", "--html", folder / "page.html").stdout
        )
        browser.get((folder / "page.html").as_uri())

    def all(self, selector):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        assert self.browser.get_log("browser") == []
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.all(selector)[0].text

    def pixels(self, selector, colour):
        return [self.browser.execute_script(COUNT_PIXELS, canvas, colour) for canvas in self.all(selector)]

    def hover(self, x, y):
        """From the middle of the first timeline."""
        ActionChains(self.browser).move_to_element_with_offset(
            self.all("#timelines canvas")[0], x, y
        ).perform()
        return self.text("#tip")


def hostile_scenario(folder):
    tasks = [{"id": "=1+1," + HOSTILE, "send": "1GB", "ranks": [0, 1]}]
    return written(
        folder / "s.yaml",
        json.dumps({"jobs": [{"name": name, "tasks": tasks} for name in ("<script>", HOSTILE)]}),
    )


def test_a_page_of_packets_shows_each_measure_of_congestion(browser, tmp_path):
    flags = ["--network", "packet", "--policy", "fair"]
    page = Page(browser, tmp_path, EXAMPLES / "packets.yaml", *flags)
    assert str(page.report["runs"][0]["congestion"]["marks"]) in page.text("#counters")
    drawn = []
    for option in page.all("#measure option"):
        option.click()
        drawn.append(browser.execute_script("return arguments[0].toDataURL()", page.all("#queues canvas")[0]))
    queue, _, marks, drops, sent_again = drawn
    assert len({queue, marks, drops}) == 3 and drops == sent_again
    assert not Page(browser, tmp_path, *FIGURE).all("#congestion")[0].is_displayed()


def test_the_page_shows_the_verdict_and_both_policies(browser, tmp_path):
    page = Page(browser, tmp_path, *FIGURE)
    assert page.text("body").startswith(page.report["verdict"])
    assert [heading.text for heading in page.all("#timelines h3")] == ["fair", "echelon"]
    assert min(page.pixels("#timelines canvas", SEND_COLOUR)) > 500
    assert min(page.pixels("#finishes canvas", SEND_COLOUR)) > 0
    assert min(page.pixels("#links canvas", [0x44, 0x60, 0x7F])) > 500
    assert "send" in page.text("#exposures")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_page_leads_with_the_advice_and_omits_a_panel_that_is_the_same(browser, tmp_path):
    job = {
        "name": HOSTILE,
        "parallel": {"dp": 2},
        "batch": {"global": 2},
        "compute": {"forward": "1s"},
        "gradients": {"size": "1GB"},
        "stragglers": [{"rank": 1, "slowdown": "50%"}],
    }
    page = Page(browser, tmp_path, written(tmp_path / "s.yaml", json.dumps({"jobs": [job]})))
    assert page.text("#advice td") == page.report["advice"][0]["change"]
    assert [heading.text for heading in page.all("#timelines h3")] == ["fair and echelon, which run alike"]
    assert page.text("#timelines .across") == "time since the run began"


def test_a_stream_has_the_distribution_of_its_completion_times(browser, tmp_path):
    page = Page(browser, tmp_path, EXAMPLES / "streams/six-jobs.yaml")
    assert page.text("body").startswith(page.report["verdict"])
    assert page.pixels("#distribution", SEND_COLOUR)[0] > 100
    assert len(page.all("#completions tr")) == 3 and not page.all("#details")[0].is_displayed()


def test_zoom_and_hover(browser, tmp_path):
    page = Page(browser, tmp_path, *FIGURE)
    assert page.text("#range").startswith("Showing 8.5 s")
    assert "send of" in (tip := page.hover(0, -20)) and "ideally" in tip
    page.all("#time-in")[0].click()
    assert page.text("#range").startswith("Showing 4.25 s")
    wheel = ScrollOrigin.from_element(page.all("#timelines canvas")[0])
    ActionChains(browser).key_down(Keys.CONTROL).scroll_from_origin(wheel, 0, -100).key_up(
        Keys.CONTROL
    ).perform()
    assert float(page.text("#range").split()[1]) < 4
    page.all("#reset")[0].click()
    assert page.text("#range").startswith("Showing 8.5 s")


def test_names_stay_text(browser, tmp_path):
    page = Page(browser, tmp_path, hostile_scenario(tmp_path))
    assert {"<script>", HOSTILE} <= {cell.text for cell in page.all("#policies td")}
    assert HOSTILE in page.hover(0, -60)
    assert browser.title == "Echelon: s.yaml" and len(page.all("script")) == 2 and page.all("img") == []


def test_each_of_1024_ranks_can_be_reached(browser, tmp_path):
    job = {
        "name": "gpt",
        "model": {"layers": 32, "hidden": 4096, "heads": 32, "seq": 2048, "vocab": 51200},
        "parallel": {"pp": 8, "dp": 128},
        "batch": {"global": 1024, "micro": 1},
    }
    page = Page(
        browser,
        tmp_path,
        written(tmp_path / "s.yaml", json.dumps({"topology": "dgx-a100", "jobs": [job]})),
        "--effort",
        0,
    )
    assert page.text("#range").endswith("1024 of 1024 rows.")
    assert min(page.pixels("#timelines canvas", [0xB4, 0xBF, 0xCC])) > 5000
    for _ in range(7):
        page.all("#rows-in")[0].click()
    assert page.text("#range").endswith("8 of 1024 rows.")
    assert page.hover(0, -205).startswith("rank 0") and page.hover(0, 200).startswith("rank 7")
    assert (tmp_path / "page.html").stat().st_size < 20e6


def test_csv_and_perfetto_agree_with_the_report(tmp_path):
    flags = ["--effort", 0, "--json", "--csv", tmp_path / "c", "--perfetto", tmp_path / "p"]
    runs = json.loads(echelon("sim", EXAMPLES / "gpt-pipeline.yaml", *flags).stdout)["runs"]
    with (tmp_path / "c").open() as file:
        rows = list(csv.DictReader(file))
    for run in runs:
        assert max(float(row["end_s"]) for row in rows if row["policy"] == run["policy"]) == pytest.approx(
            run["end_s"]
        )
    tracks = defaultdict(list)
    for event in json.loads((tmp_path / "p").read_text())["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert sum(map(len, tracks.values())) == sum(int(row["ranks"]) for row in rows)
    assert all(
        one[1] <= other[0] + 1e-6 for track in tracks.values() for one, other in pairwise(sorted(track))
    )


def test_a_spreadsheet_will_not_run_a_name(tmp_path):
    echelon("sim", hostile_scenario(tmp_path), "--csv", tmp_path / "c")
    with (tmp_path / "c").open() as file:
        assert {row["task"] for row in csv.DictReader(file)} == {"'=1+1," + HOSTILE}


def test_a_comparisons_page_draws_both_sides(browser, tmp_path):
    sweep = ["-b", "1K", "-e", "1M", "-f", 32, "-n", 5, "--transport", "tcp"]
    page = Page(browser, tmp_path, "allreduce", *sweep, "--compare", "--rounds", 3, command="bench")
    assert page.text("#verdict") == page.report["verdict"]
    assert len(page.all("tr")) == 1 + 2 * 3
    for colour in ([0x44, 0x60, 0x7F], SEND_COLOUR):
        assert [count > 20 for count in page.pixels("canvas", colour)] == [True, True]


def test_a_diagnosis_page_has_its_finding_and_keeps_names_as_text(browser, tmp_path):
    (tmp_path / "r").mkdir()
    for rank, work_us in enumerate([400, 900]):
        times = [(1000 * call + work_us, 1000 * call + 1000) for call in range(40)]
        (tmp_path / f"r/{rank}").write_bytes(recording(rank, 2, HOSTILE, times))
    page = Page(browser, tmp_path, tmp_path / "r", command="diagnose")
    [finding] = page.report["findings"]
    assert (finding["ranks"], finding["cost_s"]) == ([1], pytest.approx(500e-6, rel=0.05))
    assert page.text("#verdict") == page.text("td") == finding["summary"]
    assert HOSTILE in finding["summary"] and page.all("img") == []
    assert page.pixels("canvas", SEND_COLOUR)[0] > 20
