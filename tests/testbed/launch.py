"""Builds the command lines that put a program on a testbed, and runs them."""

import json
import os
import shlex
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tests.testbed import nccl

Command = list[str]

ECHELON = str(nccl.BUILD / "bin/echelon")
STANDIN_NVML = {"LD_LIBRARY_PATH": nccl.BUILD / "tests/standin"}
PLUGIN = {"NCCL_NET_PLUGIN": "echelon"}
_HERE = Path(__file__).parent
_LAUNCHER_PREFIXES = ("NCCL_", "ECHELON_", "SLURM_", "OMPI_", "PMI_", "MASTER_", "RANK", "WORLD_SIZE")


def built_in(network: str) -> dict[str, str]:
    """The settings for NCCL's own "Socket" or "IB" transport."""
    return {"NCCL_NET_PLUGIN": "none", "NCCL_NET": network}


def through(transport: str) -> dict[str, str]:
    """The settings for the plugin, and nothing else, on that transport."""
    return {**PLUGIN, "NCCL_NET": "Echelon", "ECHELON_TRANSPORT": transport}


def with_variables(variables: Mapping[str, object], command: Sequence[str]) -> Command:
    return ["env", *(f"{name}={value}" for name, value in variables.items()), *command]


def rig(release: str, variables: Mapping[str, object], *arguments: object) -> Command:
    """nccl-rig on one NCCL release."""
    libraries = {"LD_LIBRARY_PATH": f"{nccl.BUILD}/lib:{nccl.CACHE}/libstdcxx/lib"}
    program = [str(nccl.BUILD / "bin/nccl-rig"), "--nccl", str(nccl.library(release)), *map(str, arguments)]
    return with_variables({**libraries, **variables}, program)


@dataclass(frozen=True)
class Bed:
    """A private network; tcp-bed's header explains the settings."""

    hosts: int
    rate: str = "none"
    trunk: str = ""
    mtu: int = 1500
    loss_percent: int = 0
    queue: str = "8m"
    delay_ms: int = 0
    slow_rate: str = ""

    def around(self, command: Command, congestion: str = "cubic") -> Command:
        settings = {
            "TCP_BED_CONGESTION": congestion,
            "TCP_BED_TRUNK": self.trunk,
            "TCP_BED_MTU": self.mtu,
            "TCP_BED_LOSS": self.loss_percent,
            "TCP_BED_QUEUE": self.queue,
            "TCP_BED_DELAY": self.delay_ms,
            "TCP_BED_SLOW_RATE": self.slow_rate,
        }
        return with_variables(settings, [str(_HERE / "tcp-bed"), self.rate, str(self.hosts), *command])


@dataclass(frozen=True)
class Fabric:
    """A private leaf-spine network with ECMP; fabric-bed's header explains the settings."""

    mbit: int
    leaves: int
    hosts_per_leaf: int
    uplinks: tuple[int, ...]
    seed: int = 1

    def around(self, command: Command, congestion: str = "cubic") -> Command:
        shape = [self.mbit, self.leaves, self.hosts_per_leaf, ",".join(map(str, self.uplinks))]
        settings = {"FABRIC_BED_SEED": self.seed, "FABRIC_BED_CONGESTION": congestion}
        return with_variables(settings, [str(_HERE / "fabric-bed"), *map(str, shape), *command])

    def without_collisions(self) -> "Fabric":
        """One spine with the capacity of all."""
        return replace(self, uplinks=(sum(self.uplinks),))


def with_a_dying_spine(command: Command, megabytes: int) -> Command:
    """For a Fabric. Its first spine drops everything once host 0 has sent so much."""
    return with_a_change(command, megabytes, "ip -n spine0 rule add blackhole")


def with_a_change(command: Command, megabytes: int, change: str) -> Command:
    """For a Fabric. Runs the shell command `change` once host 0 has sent so much."""
    sent = "$(ip netns exec h0 cat /sys/class/net/eth0/statistics/tx_bytes)"
    wait = f"until [ {sent} -gt {megabytes}000000 ]; do sleep 0.1; done"
    return beside(["bash", "-c", f"{wait}; {change}"], command)


def beside(background: Command, command: Command) -> Command:
    """Runs both, and ends the first with the second."""
    script = f'setsid {shlex.join(background)} >&2 & "$@"; status=$?; kill -- -$! 2>/dev/null; exit $status'
    return ["bash", "-c", script, "-", *command]


def in_guest(
    command: Command, devices: int = 2, rate: str = "", writable: Path | None = None, links: int = 1
) -> Command:
    options = [
        "-n",
        str(devices),
        "-m",
        "6144",
        "-t",
        "1800",
        "-r",
        rate,
        "-l",
        str(links),
        *(["-w", str(writable)] if writable else []),
    ]
    return with_variables({"ECHELON_CACHE": nccl.CACHE}, [str(_HERE / "rxe-vm"), *options, "--", *command])


def over(transport: str, command: Command, libraries: Path = nccl.BUILD / "lib") -> Command:
    """A program that uses tests/plugin/host.h, in a private network that suits the transport."""
    command = with_variables({"TEST_TRANSPORT": transport, "LD_LIBRARY_PATH": libraries}, command)
    if transport == "verbs":
        return in_guest(command, devices=4)
    # Every address is local, so only the plugin's own answers to ARP name the right link.
    links = """
        echo 8 >/proc/sys/net/ipv4/conf/all/arp_ignore
        for i in {0..11}; do
          echo "link add d$i up mtu 9000 type veth peer name s$i mtu 9000"
          echo "link set s$i master switch up"
          echo "addr add 10.7.0.$((i + 1))/24 dev d$i"
        done | ip -batch -
        until [ "$(ip -br link show type veth | grep -c ' UP ')" = 24 ]; do sleep 0.1; done
    """
    return Bed(0).around(["bash", "-ec", f'{links * (transport == "dpdk")} exec "$@"', "-", *command])


def reserved_port() -> socket.socket:
    """While it is open, no other test is given its port. A server that sets SO_REUSEADDR can listen there."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


def clean_environment() -> dict[str, str]:
    """This process's environment, without the settings of whatever job it runs in."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHER_PREFIXES)}


def run(command: Sequence[object], status: int | None = 0) -> "subprocess.CompletedProcess[str]":
    """Raises, with the output, unless the command exits with `status`. None accepts any."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        env=clean_environment(),
        stdin=subprocess.DEVNULL,
        timeout=2000,
    )
    if status is not None and result.returncode != status:
        output = result.stdout[-30_000:] + result.stderr[-6000:]
        raise RuntimeError(f"{' '.join(result.args)}\nexited with {result.returncode}:\n{output}")
    return result


def result_in(output: str) -> Any:
    """The JSON object among the other lines."""
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def result_of(command: Sequence[object]) -> Any:
    return result_in(run(command).stdout)
