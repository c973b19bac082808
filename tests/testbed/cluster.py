"""Runs etcd, agents, coordinators and jobs as processes whose logs can be waited on."""

import base64
import contextlib
import json
import os
import re
import signal
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.testbed import launch, nccl

ETCD = nccl.CACHE / "etcd-server/usr/bin/etcd"
ETCD_RELEASES = {  # Oldest first.
    "3.4.3": nccl.CACHE / "etcd/3.4.3/bin/etcd",
    "3.5": nccl.CACHE / "etcd-server-trixie/usr/bin/etcd",
}
MANAGEMENT_ADDRESS = "10.8.0.254"  # Inside a tcp-bed with a trunk.
PASSWORD = 's3cret "quoted"'
PATIENCE_S = 120  # It only turns a hang into a failure.


def wait_until(condition: Callable[[], object], what: Callable[[], str] = str) -> None:
    limit = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > limit:
            raise RuntimeError(f"gave up waiting: {what()}")
        time.sleep(0.05)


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

    def __init__(
        self,
        folder: Path,
        *,
        in_bed: bool = False,
        scheme: str = "http",
        program: Path = ETCD,
        members: int = 1,
    ) -> None:
        super().__init__()
        self.folder = folder
        self._in_bed = in_bed
        self._started = 0
        self._program = program
        ports = [self.enter_context(launch.reserved_port()).getsockname()[1] for _ in range(2 * members)]
        address = MANAGEMENT_ADDRESS if in_bed else "127.0.0.1"
        self._urls = [f"{scheme}://{address}:{port}" for port in ports[:members]]
        self._peer_urls = [f"http://127.0.0.1:{port}" for port in ports[members:]]
        self.url = ",".join(self._urls)
        self._token = ""
        self.login: list[object] = []
        self.tls: ssl.SSLContext | None = None

    def start(self, name: str, command: Sequence[object]) -> Process:
        self._started += 1
        process = Process(command, self.folder / f"{self._started}-{name}.log")
        self.callback(process.kill)
        return process

    def etcd_members(self, *flags: object) -> list[Process]:
        """Started again, they have the same addresses and data."""
        members = []
        for index, (url, peer_url) in enumerate(zip(self._urls, self._peer_urls, strict=True)):
            settings = {
                "name": f"m{index}",
                "listen-client-urls": url,
                "advertise-client-urls": url,
                "listen-peer-urls": peer_url,
                "initial-advertise-peer-urls": peer_url,
                "initial-cluster": ",".join(f"m{other}={at}" for other, at in enumerate(self._peer_urls)),
                "data-dir": self.folder / f"etcd{index}",
                "bcrypt-cost": 4,
            }
            own = [f"--{name}={value}" for name, value in settings.items()]
            members.append(self.start("etcd", [self._program, *own, *flags]))
        for member in members:
            member.says("serving.* client (requests|traffic)")
        return members

    def etcd(self, *flags: object) -> Process:
        (only,) = self.etcd_members(*flags)
        return only

    def leader(self) -> int:
        statuses = [self.call("maintenance/status", {}, member) for member in range(len(self._urls))]
        return [status["header"]["member_id"] for status in statuses].index(statuses[0]["leader"])

    def require_passwords(self) -> None:
        """Services that start from now on log in, as a user who has Echelon's keys and no others."""
        keys = {"permType": "READWRITE", "key": b"/echelon/", "range_end": b"/echelon0"}
        options = {"no_password": False}  # As etcdctl sends; without it, 3.4.3 stores no password.
        steps: list[tuple[str, dict[str, object]]] = [
            ("user/add", {"name": "root", "password": "root", "options": options}),
            ("role/add", {"name": "root"}),
            ("user/grant", {"user": "root", "role": "root"}),
            ("role/add", {"name": "echelon"}),
            ("role/grant", {"name": "echelon", "perm": keys}),
            ("user/add", {"name": "echelon", "password": PASSWORD, "options": options}),
            ("user/grant", {"user": "echelon", "role": "echelon"}),
            ("enable", {}),
        ]
        for path, request in steps:
            self.call(f"auth/{path}", request)
        self._token = self.call("auth/authenticate", {"name": "root", "password": "root"})["token"]
        (self.folder / "password").write_text(PASSWORD + "\r\n")
        self.login = ["--user", "echelon", "--password-file", self.folder / "password"]

    def admit_anyone(self) -> None:
        self.call("auth/disable", {})
        self._token, self.login = "", []

    def flags(self) -> list[object]:
        return ["--etcd", self.url, *self.login]

    def shared(self, host: object) -> Path:
        return self.folder / f"h{host}"

    def agent(self, host: int, *flags: object, variables: Mapping[str, object] | None = None) -> Process:
        enter = ["ip", "netns", "exec", f"h{host}"] if self._in_bed else []
        own = [*self.flags(), "--host", f"h{host}", "--shared", self.shared(host)]
        return self.start(
            f"agent{host}",
            [*launch.with_variables(variables or {}, enter), launch.ECHELON, "agent", *own, *flags],
        )

    def coordinator(self, topology: Path, *flags: object) -> Process:
        own = [*self.flags(), "--topology", topology]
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

    def call(self, path: str, request: Mapping[str, object], member: int = 0) -> Any:
        """To etcd's gateway. Values that are bytes are encoded as it wants."""
        body = json.dumps(request, default=lambda value: base64.b64encode(value).decode()).encode()
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        )
        opener.addheaders = [("Authorization", self._token)] if self._token else []
        with opener.open(f"{self._urls[member]}/v3/{path}", body, PATIENCE_S) as answer:
            return json.load(answer)

    def put(self, key: str, value: bytes, lease: str = "0") -> None:
        """This and the next two take a key under Echelon's prefix."""
        self.call("kv/put", {"key": f"/echelon/v1/{key}".encode(), "value": value, "lease": lease})

    def entry(self, key: str) -> Any:
        return self.call("kv/range", {"key": f"/echelon/v1/{key}".encode()}).get("kvs", [{}])[0]

    def get(self, key: str) -> bytes:
        return base64.b64decode(self.entry(key).get("value", ""))
