"""Slurm's files and ibnetdiscover's output as topologies, and files that are only called by their names."""

import json
from pathlib import Path

import pytest

from tests.cli.test_commands import echelon
from tests.cli.test_foreign_topologies import counts, time_of_a_gigabyte
from tests.traces.replaying import refusal, variations_of, written

INPUTS = Path(__file__).parent / "inputs"
TREE = "SwitchName=la Nodes=w[1-2]\nSwitchName=lb Nodes=w[3-4]\nSwitchName=top Switches=la,lb\n"
TREE_YAML = (INPUTS / "slurm-yaml/topology.yaml").read_text()
BLOCKS_YAML = """- topology: racks
  block:
    block_sizes: [4, 8]
    blocks:
      - block: b1
        nodes: n[1-4]
      - block: b2
        nodes: n[5-8]
"""
FLAT_YAML = "- {topology: plain, cluster_default: true, flat: true}\n"
FABRIC = (INPUTS / "fabric.txt").read_text()


def one_switch(*descriptions, rate="4xHDR"):
    return 'Switch 40 "S-1" # "leaf" lid 1\n' + "".join(
        f'[{port}] "H-{port}"[1]({port}) # "{text}" lid {port} {rate}\n'
        for port, text in enumerate(descriptions, 1)
    )


@pytest.mark.parametrize(
    "name",
    [
        "slurm-scontrol/tree.txt",
        "slurm-scontrol/block.txt",
        "slurm-scontrol/level-removed.txt",
        "slurm-yaml/topology.yaml",
        "slurm-syntax/continued.conf",
        "slurm-syntax/spaces.conf",
        "slurm-syntax/include.conf",
    ],
)
def test_slurms_forms_of_one_tree(name):
    assert counts(INPUTS / name) == [4, 4, 3, 6]


@pytest.mark.parametrize(
    "text",
    [
        TREE.replace("=", " = "),
        TREE.replace("w[1-2]", '"w1 w2"').replace("la,lb", '"la, lb"'),
        TREE.replace("w[1-2]", "w[1-\\ # Both.\n2]").replace("SwitchName=top", "sWITCH\\\nname=top"),
        TREE.replace("w[1-2]", "w1,w\\#2,w1").replace("la,lb", "la,lb,la"),
        TREE.replace("Nodes=w[1-2]", "Nodes=old Nodes=w[1-2]"),
        TREE.replace("top", "w1"),
        TREE.replace("Switches", "Nodes= Switches").replace("w[1-2]", "w[1-2] Switches=(null)"),
        "\x1b[32m$\x1b[0m scontrol show topology\n" + TREE.replace(" ", "\u00a0"),
        "BlockName=a Nodes=w[1-2]\nBlockName=b Nodes=w[3-4]\nAggregatedBlock=a,b BlockIndex=2 Nodes=w[1-4]",
        "---\n" + BLOCKS_YAML + TREE_YAML,
        FLAT_YAML + TREE_YAML.replace("true", "false"),
        TREE_YAML.replace("w[1-2]", "w1," * 2000 + "w2"),
    ],
    ids=range(12),
)
def test_slurms_grammar(text, tmp_path):
    expected = echelon("topo", written(tmp_path / "net", TREE)).stdout
    assert echelon("topo", written(tmp_path / "net", text)).stdout == expected


def test_the_first_of_slurms_topologies_is_read_if_none_is_the_default(tmp_path):
    file = written(tmp_path / "net", BLOCKS_YAML + TREE_YAML.replace("true", "false"))
    assert counts(file) == [8, 8, 3, 10] and "'racks' is read" in echelon("topo", file).stderr


def test_a_topology_conf_that_slurm_would_ignore_gets_a_note(tmp_path):
    file = written(tmp_path / "topology.conf", TREE)
    assert "topology.yaml" not in echelon("topo", file).stderr
    written(tmp_path / "topology.yaml", TREE_YAML)
    assert "Slurm reads only that one" in echelon("topo", file).stderr


def test_an_included_file_is_found_beside_its_includer_and_named_in_errors(tmp_path):
    (tmp_path / "parts").mkdir()
    written(tmp_path / "parts/all", "INCLUDE tree\n")
    written(tmp_path / "parts/tree", "\ufeff" + TREE)
    file = written(tmp_path / "net", "include parts/all # Everything.\n")
    assert counts(file) == [4, 4, 3, 6]
    written(tmp_path / "parts/tree", TREE + "Nodes=w9")
    assert "parts/tree:4: the line needs a SwitchName" in refusal("topo", file)


def test_a_fabric_has_its_hosts_and_cables(tmp_path):
    file = written(tmp_path / "net", FABRIC)
    # Two GPU hosts, one with a single port, and a card with no name. The router is the fourth switch.
    assert counts(file) == [7, 4, 4, 11]
    assert counts(file, "--gpus-per-node", 8) == [32, 4, 4, 11]
    assert counts(file, "--gpus-per-node", 1) == [4, 4, 4, 11]
    result = echelon("topo", file)
    assert "cannot be reached" not in result.stdout and "each taken as a host: 1" in result.stderr
    # mlx5_2 comes before mlx5_10, whose cable on gpu9 is slow.
    assert time_of_a_gigabyte(file, "gpu9/gpu0", "gpu10/gpu0") == pytest.approx(8 / 400)
    assert time_of_a_gigabyte(file, "gpu9/gpu1", "gpu10/gpu0") == pytest.approx(8 / 100)
    assert time_of_a_gigabyte(file, "admin", "gpu10/gpu1") == pytest.approx(8 / 54.545, rel=1e-4)


def test_a_job_starts_on_the_hosts_with_the_most_ports(tmp_path):
    file = written(tmp_path / "net", one_switch("admin HCA-1", "n HCA-1", "n HCA-2"))
    flags = ["--ranks", 2, "-b", "1G", "-e", "1G", "--json"]
    [row] = json.loads(echelon("bench", "sendrecv", "--simulate", file, *flags).stdout)["rows"]
    assert row["time_us"] < 1


@pytest.mark.parametrize(
    ("rate", "gigabits"),
    [
        ("1xSDR", 2),
        ("12xDDR", 48),
        ("4xQDR", 32),
        ("4xFDR10", 40),
        ("2xNDR", 200),
        ("4xXDR", 800),
        ("4x???", 7),
    ],
)
def test_a_links_rate_is_its_width_times_its_speed(rate, gigabits, tmp_path):
    file = written(tmp_path / "net", one_switch("a mlx5_0", "b mlx5_0", rate=rate))
    assert time_of_a_gigabyte(file, "a", "b", "--link-rate", "7Gbps") == pytest.approx(8 / gigabits)


@pytest.mark.parametrize(
    ("descriptions", "hosts"),
    [
        (["a mlx5_0", "a mlx5_1", "b.example.org HCA-1"], 2),
        (["a", "a", "b"], 2),
        (["localhost HCA-1", "localhost HCA-2", "localhost.localdomain mlx5_0"], 3),
        (["ubuntu mlx5_0", "ubuntu mlx5_0", "ubuntu mlx5_1"], 3),
        (["MT4123 ConnectX6 Mellanox Technologies", "MT4123 ConnectX6 Mellanox Technologies", ""], 3),
    ],
)
def test_adapters_are_grouped_only_by_a_hosts_name(descriptions, hosts, tmp_path):
    assert counts(written(tmp_path / "net", one_switch(*descriptions))) == [3, hosts, 1, 3]


def test_parts_of_a_fabric(tmp_path):
    assert counts(INPUTS / "topology-dumps/ib.txt") == [1, 1, 1, 1]
    back_to_back = 'Ca 1 "H-1" # "a mlx5_0"\n[1](1) "H-2"[1] (2) # lid 1 lmc 0 "b mlx5_0" lid 2 4xEDR'
    assert counts(written(tmp_path / "net", back_to_back)) == [2, 2, 0, 1]
    first_leaf = written(tmp_path / "net", FABRIC[: FABRIC.index("sysimgguid=0x2")])
    assert "may be cut short: it has links to 1 switch " in echelon("topo", first_leaf).stderr


def test_a_fabric_as_it_is_saved(tmp_path):
    expected = echelon("topo", written(tmp_path / "net", FABRIC)).stdout
    for text in [
        *variations_of(FABRIC),
        FABRIC.expandtabs().replace("\n", "\n    "),
        "[root@admin ~]# ibnetdiscover\nibwarn: [77] mad_rpc: _do_madrpc failed\n" + FABRIC,
    ]:
        assert echelon("topo", written(tmp_path / "net", text)).stdout == expected, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Include net", "net:1: Include is nested more than 16 deep"),
        (TREE + "Include absent", "absent', which is not a file"),
        ('SwitchName=a Nodes="n1', "net:1: a quotation mark is not closed"),
        ("SwitchName=a Nodes=n1, n2", "net:1: expected Key=value, not 'n2'"),
        ("SwitchName=a Level=1 Nodes=n1", "net:1: 'a' is above level 0 and has no Switches"),
        ("RingName=r Nodes=n[1-4]", "rings and tori are not read"),
        (FLAT_YAML, "net:1: 'plain' has no 'tree' or 'block'"),
        (TREE_YAML.replace("children", "childern"), "net:5: unknown key 'childern'"),
        (TREE_YAML.replace("la,lb", "la,lc"), "net:5: no line defines switch 'lc'"),
        (FABRIC[: FABRIC.index('"[1](b1)')], "net:14: a port's line is like"),
        (one_switch("a") + '[1] "H-7"[1] # "b" 4xHDR', "net:3: another line gives one of these two ports"),
        (one_switch(), "has no link to a host's adapter"),
        ((INPUTS / "topology-dumps/nccl.xml").read_text(), "is NCCL's topology XML"),
        ((INPUTS / "topology-dumps/smi.txt").read_text(), "is the output of `nvidia-smi topo -m`"),
        ("\t\x1b[4mGPU0\tNIC0\tCPU Affinity\x1b[0m\nGPU0\t X \tPIX\t0-7", "`nvidia-smi topo -m`"),
        (
            'CA: a HCA-1:\n 0x1 6 1[  ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> 3 3[  ] "s" ( )',
            "`iblinkinfo`",
        ),
        ("CA 4 1 0x02 4x HDR - SW 1 7 0x01 ( 'a mlx5_0' - 'leaf' )", "`ibnetdiscover --ports`"),
        ('Switch\t: 0x01 ports 41 "leaf" base port 0 lid 1 lmc 0', "`ibswitches`"),
        ("CA 'mlx5_0'\n\tCA type: MT4123\n", "`ibstat`"),
        ("ClusterName=c\nNodeName=n[1-4] CPUs=8\n", "is Slurm's slurm.conf"),
        ((INPUTS / "log-folder/logs/good.log").read_text(), "is a log of nccl-tests"),
        ("# From nvidia-smi: GPU0 has CPU Affinity 0-7.\nhosts: [a]\nswitchs: []", "unknown key 'switchs'"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_cannot_be_read_is_named(text, cause, tmp_path):
    assert cause in refusal("topo", written(tmp_path / "net", text))
