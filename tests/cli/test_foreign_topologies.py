import json
import random

import pytest

from tests.cli.test_commands import echelon

# Two servers of two GPUs. Each GPU has two leaves, and one NVLink is slow.
SIMAI = "8 2 2 2 12 A100\n4 5 6 7\n" + "".join(
    f"{gpu} {4 + gpu // 2} {8 if gpu == 1 else 80}Gbps 0ms 0\n{gpu} 6 8Gbps 0.5ms 0\n7 {gpu} 8Gbps 0.5ms 0\n"
    for gpu in range(4)
)
ASTRA = """topology: [ Switch, Ring, FullyConnected ]
npus_count: [ 2, 4, 3 ]
bandwidth: [ 4, 2, 1.0 ]
latency: [ 0, 0, 500 ]
"""
SLURM = """# Parents may come first.
SwitchName=top.1 Switches=s[0-1]
SwitchName=s0 Nodes=r[1-2]n[09-10,012] LinkSpeed=10
SwitchName=s1 \\
  Nodes=login,r1n09
"""
SAMPLES = {"simai": SIMAI, "astra": ASTRA, "slurm": SLURM}


def counts(file, *flags):
    summary = json.loads(echelon("topo", file, "--json", *flags).stdout)
    return [summary[key] for key in ("gpus", "hosts", "switches", "links")]


def written(folder, text):
    (folder / "net").write_bytes(text.encode())
    return folder / "net"


def time_of_a_gigabyte(topology, source, target, *flags):
    job = {"name": "j", "placement": [source, target], "tasks": [{"id": "x", "send": "1GB", "ranks": [0, 1]}]}
    scenario = topology.parent / "s.yaml"
    scenario.write_text(json.dumps({"topology": topology.name, "jobs": [job]}))
    return json.loads(echelon("sim", scenario, "--policy", "fair", "--json", *flags).stdout)["runs"][0][
        "end_s"
    ]


def test_simai(tmp_path):
    file = written(tmp_path, SIMAI)
    assert counts(file) == [4, 2, 4, 12]
    assert time_of_a_gigabyte(file, "h0/gpu0", "h0/gpu1") == pytest.approx(1)
    assert time_of_a_gigabyte(file, "h1/gpu0", "h1/gpu1") == pytest.approx(0.1)
    assert time_of_a_gigabyte(file, "h0/gpu1", "h1/gpu0") == pytest.approx(1.001)


def test_astra(tmp_path):
    file = written(tmp_path, ASTRA)
    assert counts(file) == [24, 24, 12, 24 + 24 + 24]
    times = [time_of_a_gigabyte(file, "h0", host) for host in ("h1", "h6", "h16")]
    assert times == pytest.approx([1e9 / 2**32, 1e9 / 2**31, 1e9 / 2**30 + 500e-9], rel=1e-9)


@pytest.mark.parametrize(("ranks", "time_us"), [(4, 32.3), (8, 41.2), (16, 51.6)])
def test_astra_sims_ring_all_reduce(ranks, time_us, tmp_path):
    file = written(tmp_path, f"topology: [Ring]\nnpus_count: [{ranks}]\nbandwidth: [50.0]\nlatency: [500.0]")
    rows = json.loads(
        echelon("bench", "allreduce", "--simulate", file, "-b", "1M", "-e", "1M", "--json").stdout
    )["rows"]
    assert rows[0]["time_us"] == pytest.approx(time_us, rel=0.01)


def test_slurm(tmp_path):
    file = written(tmp_path, SLURM)
    assert counts(file) == [7, 7, 3, 10]
    assert counts(file, "--gpus-per-node", 4)[0] == 28
    assert "200 Gbit/s links (--link-rate)" in echelon("topo", file).stderr
    flags = ["--link-rate", "1GB/s", "--oversubscription", "8:1"]
    assert time_of_a_gigabyte(file, "r1n09", "login", *flags) == pytest.approx(1)
    assert time_of_a_gigabyte(file, "r2n012", "login", *flags) == pytest.approx(4)


def test_a_node_under_two_leaves_does_not_join_them(tmp_path):
    file = written(tmp_path, "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]")
    assert "'n3' cannot be reached from 'n1'" in echelon("topo", file).stdout


@pytest.mark.parametrize("name", SAMPLES)
def test_ordinary_variations_give_the_same_topology(name, tmp_path):
    clean = SAMPLES[name]
    expected = echelon("topo", written(tmp_path, clean)).stdout
    for text in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", "\r"),
        clean.replace(" ", "\t"),
        clean.upper(),
        "\n# A comment.\n" + clean.rstrip(),
    ):
        assert echelon("topo", written(tmp_path, text)).stdout == expected, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SIMAI[: SIMAI.rindex("7 3")], "net:13: the file declares 12 links and has 11"),
        (SIMAI.replace("0 6 8Gbps", "0 8 8Gbps"), "net:4: a node's id must be a whole number from 0 to 7"),
        (SIMAI.replace("0 6 8Gbps", "0 6 fast"), "net:4: 'fast' is not a rate"),
        (SIMAI.replace("4 5 6 7", "4 5 6"), "net:2: expected a line with the ids of 4 switches"),
        ("999999999 8 0 0 0 A100", "net:1: the node count"),
        (
            ASTRA.replace("1.0", "tbd"),
            "net:3: an entry of 'bandwidth' must be a number from 1e-06 to 1e+08, not 'tbd'",
        ),
        (ASTRA.replace("0, 0, 500", "0, 0"), "net:4: 'latency' has 2 entries"),
        (ASTRA.replace("npus_count", "npu_count"), "did you mean 'npus_count'?"),
        (ASTRA.replace("2, 4, 3", "2, 4, 99999"), "above the limit"),
        ("SwichName=a Nodes=b", "net:1: unknown key 'SwichName'; did you mean 'switchname'?"),
        ("SwitchName=a Nodes=n[1-99999]x[1-99999]", "more names than the limit"),
        ("SwitchName=a Nodes=n[3-1]", "not a number or a rising range"),
        ("SwitchName=a Nodes=n[1-3", "brackets do not match"),
        ("SwitchName=a Nodes=n\nSwitchName=b Switches=c", "net:2: no line defines switch 'c'"),
        ("SwitchName=a Nodes=n Switches=b\nSwitchName=b Switches=a", "form a cycle"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_named(text, cause, tmp_path):
    assert cause in echelon("topo", written(tmp_path, text), status=2).stderr


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_load_or_are_refused(name, tmp_path):
    for seed in range(100):
        dice = random.Random(seed)
        letters = list(SAMPLES[name])
        for _ in range(dice.randint(1, 3)):
            letters[dice.randrange(len(letters))] = dice.choice(["", *"0123456789 \n,-[]="])
        file = written(tmp_path, "".join(letters))
        result = echelon(
            "bench", "alltoall", "--simulate", file, "--ranks", 4, "-b", "1M", "-e", "1M", status=None
        )
        assert result.returncode == 0 or (result.returncode == 2 and "echelon: " in result.stderr), (
            f"seed {seed}"
        )
        assert "::" not in result.stderr and "nan" not in result.stdout, f"seed {seed}"


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("simai/topologies_a/Spectrum-X_128g_8gps_400Gbps_A100", [128, 16, 88, 768]),
        ("simai/topologies_a/Spectrum-X_9216g_8gps_100Gbps_A100", [9216, 1152, 1288, 23040]),
        ("simai/topologies_a/topo_N4_M8.txt", [32, 4, 13, 72]),
        ("slurm/topograph/expected.slinky-dra-block.conf", [96, 96, 12 + 1, 96 + 12]),
        ("slurm/topograph/expected.slinky-oci-sim-tree.conf", [96, 96, 19, 96 + 18]),
        ("slurm/tara/topology.conf", [10, 10, 5, 14]),
        ("astra_network/configs/hgx_h100_32gpu.yml", [32, 32, 4, 64]),
        ("astra_network/configs/tpu_v3_32_2dtorus.yml", [32, 32, 0, 64]),
    ],
)
def test_published_files_have_their_counts(file, expected, data):
    assert counts(data / file) == expected


def test_every_published_astra_network_loads_unless_it_is_unfinished(data):
    files = list((data / "astra_network/configs").glob("*.yml"))
    refused = [file.name for file in files if echelon("topo", file, status=None).returncode != 0]
    assert len(files) > 10 and refused == ["dgx_v100_8gpu.yml"]
