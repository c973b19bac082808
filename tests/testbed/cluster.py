"""Runs etcd, agents, coordinators and jobs as processes whose logs can be waited on."""

import base64
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.testbed import launch, nccl

ETCD = nccl.CACHE / "etcd-server/usr/bin/etcd"
MANAGEMENT_ADDRESS = "10.8.0.254"  # Inside a tcp-bed with a trunk.
PATIENCE_S = 120  # It only turns a hang into a failure.


def wait_until(condition: Callable[[], object], what: Callable[[], str] = str) -> None:
    limit = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > limit:
            raise RuntimeError(f"gave up waiting: {what()}")
        time.sleep(0.05)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Process:
    """A process group, with its output in a file."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        self._read = 0
        with log.open("w") as output:
            self._leader = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=launch.clean_environment(),
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def skip_output(self) -> None:
        self._read = len(self.output())

    def says(self, pattern: str, times: int = 1) -> None:
        """Waits for that among the output since it was last skipped."""

        def has_said() -> bool:
            has_ended = self._leader.poll() is not None
            if len(re.findall(pattern, self.output()[self._read :])) >= times:
                return True
            if has_ended:
                raise RuntimeError(f"{self.log.name} ended without {pattern!r}:\n{self.output()[-3000:]}")
            return False

        wait_until(has_said, lambda: f"{pattern!r} from {self.log.name}:\n{self.output()[-3000:]}")

    def signal(self, number: int) -> None:
        if self._leader.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._leader.pid, number)

    def wait(self) -> int:
        return self._leader.wait(PATIENCE_S)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def result(self) -> Any:
        if self.wait() != 0:
            raise RuntimeError(f"{self.log.name} failed:\n{self.output()[-3000:]}")
        return json.loads(next(line for line in self.output().splitlines() if line.startswith("{")))


class Cluster(contextlib.ExitStack):
    """Ends all that it started. With `in_bed`, host i is that namespace of the tcp-bed that this runs in."""

    def __init__(self, folder: Path, *, in_bed: bool = False, scheme: str = "http") -> None:
        super().__init__()
        self.folder = folder
        self._in_bed = in_bed
        self._started = 0
        self.url = f"{scheme}://{MANAGEMENT_ADDRESS if in_bed else '127.0.0.1'}:{_free_port()}"
        self._peer_url = f"http://127.0.0.1:{_free_port()}"

    def start(self, name: str, command: Sequence[object]) -> Process:
        self._started += 1
        process = Process(command, self.folder / f"{self._started}-{name}.log")
        self.callback(process.kill)
        return process

    def etcd(self, *flags: object) -> Process:
        """Started again, it has the same address and data."""
        addresses = {
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self._peer_url,
            "initial-advertise-peer-urls": self._peer_url,
            "initial-cluster": f"default={self._peer_url}",
            "data-dir": self.folder / "etcd",
        }
        etcd = self.start("etcd", [ETCD, *(f"--{name}={value}" for name, value in addresses.items()), *flags])
        etcd.says("serving.* client requests")
        return etcd

    def shared(self, host: object) -> Path:
        return self.folder / f"h{host}"

    def agent(self, host: int, *flags: object, variables: Mapping[str, object] | None = None) -> Process:
        enter = ["ip", "netns", "exec", f"h{host}"] if self._in_bed else []
        own = ["--etcd", self.url, "--host", f"h{host}", "--shared", self.shared(host)]
        return self.start(
            f"agent{host}",
            [*launch.with_variables(variables or {}, enter), launch.ECHELON, "agent", *own, *flags],
        )

    def coordinator(self, topology: Path, *flags: object) -> Process:
        own = ["--etcd", self.url, "--topology", topology]
        return self.start("coordinator", [launch.ECHELON, "coordinator", *own, *flags])

    def play(self, release: str, scenario: Path, variables: Mapping[str, object], *flags: object) -> Process:
        """Under real NCCL, until stop_playing()."""
        own = ["--iterations", 100_000, "--until", self.folder / "stop", "--timeout", 900]
        for assignment in (f"ECHELON_SHARED={self.shared('{}')}", "NCCL_HOSTID=h{}"):
            own += ["--set", assignment]
        own += ["--namespaces"] if self._in_bed else []
        logged: dict[str, object] = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "NET", **variables}
        return self.start(
            scenario.stem, ["stdbuf", "-oL", *launch.rig(release, logged, "play", scenario, *own, *flags)]
        )

    def stop_playing(self) -> None:
        (self.folder / "stop").touch()

    def call(self, path: str, request: Mapping[str, object], **options: Any) -> Any:
        """To etcd's gateway. Values that are bytes are encoded as it wants."""
        body = json.dumps(request, default=lambda value: base64.b64encode(value).decode()).encode()
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(**options)
        )
        with opener.open(f"{self.url}/v3/{path}", body, PATIENCE_S) as answer:
            return json.load(answer)
