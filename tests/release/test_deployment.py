"""The systemd units and the manual's pod."""

import os
import re

from tests.testbed import launch, nccl

UNIT = nccl.ROOT / "packaging/systemd/echelon-coordinator.service"


def test_the_coordinators_unit_hands_it_the_secrets_that_the_manual_names():
    unit, manual = UNIT.read_text(), (nccl.ROOT / "docs/cluster.md").read_text()
    loaded = dict(re.findall(r"^LoadCredential=(\w+):(/\S+)$", unit, re.M))
    assert (
        set(re.findall(rf"/run/credentials/{UNIT.name}/(\w+)", manual)) == {"key", "password"} == set(loaded)
    )
    assert all(file in manual for file in loaded.values())
    assert set(re.findall(r"^SetCredential=(\w+):\S", unit, re.M)) == set(loaded)


def test_a_key_that_cannot_be_read_is_refused_at_the_start(tmp_path):
    (tmp_path / "client.pem").touch()
    (tmp_path / "client.key").touch(0)
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    flags = ["--etcd", "127.0.0.1:1", "--cert", tmp_path / "client.pem", "--key", tmp_path / "client.key"]
    command = [*unprivileged, launch.ECHELON, "coordinator", "--topology", "testbed", *flags]
    assert re.search("client.key: this user may not read it.*LoadCredential", launch.run(command, 2).stderr)


def test_the_pod_makes_its_shared_folder_on_a_host_that_has_just_booted():
    pod = (nccl.ROOT / "docs/running.md").read_text()
    assert re.findall(r"hostPath: {path: /dev/shm/echelon-\S+ type: (\w+)", pod) == ["DirectoryOrCreate"]
    user = re.search(r"^securityContext: {runAsUser: (\d+)", pod, re.M)[1]
    folder = re.search(r"ECHELON_SHARED, value: (\S+)}", pod)[1]
    assert f'command: [chown, "{user}", {folder}]' in pod and pod.count(f"mountPath: {folder}}}") == 2
