"""What the packets show, and what happens when they stop."""

import re
import shlex
from collections import Counter

import pytest

from tests.testbed import launch, nccl

CLASSES = {"sendrecv": 46, "allgather": 26, "allreduce": 10}
MEGABYTE = 1_000_000


def two_ranks(arguments, prefix="", **variables):
    """Shell text that starts `echelon bench` as a launcher would. The arguments may use $r, the rank."""
    settings = " ".join(f"{name}={value}" for name, value in variables.items())
    rank = f"{prefix} env RANK=$r WORLD_SIZE=2 {settings} {shlex.quote(launch.ECHELON)} bench {arguments}"
    return f"r=1; {rank} & other=$!; r=0; {rank}; wait $other"


def capturing(interface, file, command):
    return f"""
        own=$(mktemp)  # A guest garbles a shared file that is watched as it grows.
        tcpdump -Z root -nU --immediate-mode -s 96 -B 16384 -i {interface} -w $own 2>$own.log &
        capture=$!
        until grep -q listening $own.log; do sleep 0.1; done
        {command}
        size=; until [ "$size" = "$(stat -c %s $own)" ]; do size=$(stat -c %s $own); sleep 0.7; done
        kill -INT $capture; wait $capture
        cat $own >{file}; rm $own $own.log
    """


def bytes_by_dscp(file, selection):
    listing = launch.run(["tcpdump", "-Z", "root", "-nv", "-r", file, selection]).stdout
    sums = Counter()
    for tos, length in re.findall(r"\(tos (0x\w+),.*length (\d+)\)", listing):
        sums[int(tos, 16) >> 2] += int(length)
    return sums


def check_classes(folder, data, replies):
    for collective, dscp in CLASSES.items():
        file = folder / f"{collective}.pcap"
        # Each rank sends the buffer twice, or half of it twice in an all-gather.
        payload = (1 if collective == "allgather" else 2) * MEGABYTE
        assert 2 * payload <= bytes_by_dscp(file, data)[dscp] <= 2.4 * payload
        assert set(bytes_by_dscp(file, data)) == {dscp}
        assert set(bytes_by_dscp(file, replies)) == {46}


def capture_script(folder, interface, **launching):
    runs = [
        capturing(
            interface,
            folder / f"{collective}.pcap",
            two_ranks(
                f"{collective} -b 1MB -e 1MB -n 1 -w 0 -c 0",
                ECHELON_DSCP="46,26,10",
                ECHELON_POLICY="static",
                **launching,
            ),
        )
        for collective in CLASSES
    ]
    return ["bash", "-ec", "\n".join(runs)]


def test_each_class_has_its_dscp_on_soft_roce(guest, tmp_path):
    script = capture_script(
        tmp_path, "p0", MASTER_ADDR="127.0.0.1", NCCL_IB_HCA="=rxe$r", ECHELON_TRANSPORT="verbs"
    )
    launch.run(launch.in_guest(script, writable=tmp_path))
    # The first byte after the UDP header is the opcode: 6 to 11 are writes, 17 acknowledges.
    roce = "udp dst port 4791 and "
    # Credits are the only short writes.
    check_classes(
        tmp_path,
        roce + "udp[8] >= 6 and udp[8] <= 11 and ip[2:2] > 150",
        roce + "((udp[8] = 10 and ip[2:2] = 108) or udp[8] = 17)",
    )


def test_each_path_has_a_source_port_of_its_own_on_soft_roce(guest, tmp_path):
    def run(paths):
        settings = {"MASTER_ADDR": "127.0.0.1", "NCCL_IB_HCA": "=rxe$r", "ECHELON_TRANSPORT": "verbs"}
        ranks = two_ranks("sendrecv -b 1MB -e 1MB -n 12 -w 0 -c 0", ECHELON_PATHS=paths, **settings)
        captured = capturing("p0", tmp_path / f"{paths}.pcap", f"{{ {ranks}; }} 2>$log")
        # A guest that is held up may replace a path, which then has another port.
        return f"while true; do {captured} grep -q 'Going on over another' $log || break; done"

    def source_ports(paths):
        writes = "src 10.77.0.1 and udp dst port 4791 and ip[2:2] > 1000"
        listing = launch.run(["tcpdump", "-Z", "root", "-n", "-r", tmp_path / f"{paths}.pcap", writes]).stdout
        return set(re.findall(r"10\.77\.0\.1\.(\d+) >", listing))

    script = f"log=$(mktemp); trap 'cat $log >&2' EXIT; {run(1)}; {run(4)}"
    launch.run(launch.in_guest(["bash", "-ec", script], rate="20mbit", writable=tmp_path))
    assert (len(source_ports(1)), len(source_ports(4))) == (1, 4)


def test_each_class_has_its_dscp_on_tcp(namespaces, tmp_path):
    script = capture_script(
        tmp_path, "p0", prefix="ip netns exec h$r", MASTER_ADDR="10.9.0.1", ECHELON_TRANSPORT="tcp"
    )
    launch.run(launch.Bed(2).around(script))
    # A credit's frame has kind 0 and a length of 12, from its ninth byte.
    credit = "tcp and not port 29501 and ip[2:2] < 200 and tcp[40:4] = 0x00000c00"
    check_classes(tmp_path, "tcp and ip[2:2] > 1000", credit)


def test_each_class_has_its_dscp_on_dpdk(namespaces, tmp_path):
    script = capture_script(
        tmp_path, "p0", prefix="ip netns exec h$r", MASTER_ADDR="10.9.0.1", ECHELON_TRANSPORT="dpdk"
    )
    launch.run(launch.Bed(2).around(script))
    check_classes(tmp_path, "udp and ip[2:2] > 1000", "udp and udp[20] = 3")  # Kind 3 acknowledges.


@pytest.mark.parametrize(
    ("collective", "transport"), [("allreduce", "tcp"), ("sendrecv", "tcp"), ("allreduce", "dpdk")]
)
def test_a_silent_host_is_reported_at_both_ends(namespaces, collective, transport):
    ranks = two_ranks(
        f"{collective} -b 8M -e 8M -n 1000000 -T 200",
        "ip netns exec h$r",
        MASTER_ADDR="10.9.0.1",
        ECHELON_TRANSPORT=transport,
        ECHELON_PEER_TIMEOUT="2s",
    )
    busy = "tc -s qdisc show dev p1 | grep -Eq 'Sent [0-9]{8}'"
    script = f"(until {busy}; do sleep 0.1; done; ip link set p1 nomaster) & {ranks}"
    result = launch.run(launch.Bed(2, "200mbit").around(["bash", "-c", script]), status=2)
    assert set(re.findall(r"echelon: .*peer (10\.9\.0\.\d):\d+ \(.*\) is lost", result.stderr)) == {
        "10.9.0.1",
        "10.9.0.2",
    }


def test_the_library_exports_only_its_tables_and_needs_only_the_system():
    library = nccl.BUILD / "lib/libnccl-net-echelon.so"
    exported = {
        line.split()[-1] for line in launch.run(["nm", "-D", "--defined-only", library]).stdout.splitlines()
    }
    forwarded = {name for name in exported if re.fullmatch(r"nccl(CollNet|Tuner|Gin|Rma)Plugin_v\d+", name)}
    assert exported - forwarded == {"echelonHints_v1"} | {f"ncclNetPlugin_v{v}" for v in range(8, 13)} | {
        f"ncclProfiler_v{v}" for v in range(1, 8)
    }
    needed = set(re.findall(r"NEEDED.*\[([\w+-]+)\.", launch.run(["readelf", "-d", library]).stdout))
    assert needed <= {"libstdc++", "libm", "libgcc_s", "libc", "ld-linux-x86-64"}
