"""The systemd units, the manual's pod, the DaemonSet and the Slurm prolog."""

import os
import re
import shutil

import pytest
import yaml

from tests.conftest import unavailable
from tests.testbed import launch, nccl

UNIT = nccl.ROOT / "packaging/systemd/echelon-coordinator.service"
DEPLOY = nccl.ROOT / "packaging/deploy"
POD = yaml.safe_load((DEPLOY / "daemonset.yaml").read_text())["spec"]["template"]["spec"]
PLUGIN = "libnccl-net-echelon.so"
SLURM = nccl.CACHE / "slurm-client"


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


def host_folders_of(container):
    folders = {volume["name"]: volume["hostPath"]["path"] for volume in POD["volumes"]}
    return {mount["mountPath"]: folders[mount["name"]] for mount in container["volumeMounts"]}


def test_the_daemonsets_agent_has_the_units_privileges_and_sees_the_pods_folders():
    (agent,) = POD["containers"]
    unit = (UNIT.parent / "echelon-agent.service").read_text()
    granted = [f"CAP_{name}" for name in agent["securityContext"]["capabilities"]["add"]]
    assert granted == re.search(r"^CapabilityBoundingSet=(.*)", unit, re.M)[1].split()
    assert host_folders_of(agent) == {"/dev/shm": "/dev/shm"}
    program, command, *flags = agent["command"]
    known = re.findall(r"--[\w-]+", launch.run([launch.ECHELON, command, "--help"]).stdout)
    assert program == "echelon" and set(flags[::2]) <= set(known)


def test_the_daemonset_has_this_releases_image():
    version = re.search(r"\d+\.\d+\.\d+", launch.run([launch.ECHELON, "--version"]).stdout)[0]
    assert {one["image"] for one in POD["initContainers"] + POD["containers"]} == {f"echelon:{version}"}


def test_the_daemonset_replaces_the_plugin_without_touching_the_one_in_use(tmp_path):
    (installer,) = POD["initContainers"]
    manual = (nccl.ROOT / "docs/deploying.md").read_text()
    for mounted, on_the_host in host_folders_of(installer).items():
        (tmp_path / mounted[1:]).mkdir(parents=True)
        assert f"path: {on_the_host}" in manual
    *shell, script = installer["command"]
    script = script.replace(" /host/", f" {tmp_path}/host/").replace(" /usr/lib/", f" {nccl.BUILD}/lib/")
    installed = tmp_path / "host/lib" / PLUGIN
    installed.write_text("old")
    with installed.open() as in_use:
        launch.run([*shell, script])
        assert in_use.read() == "old"
    assert installed.read_bytes() == (nccl.BUILD / "lib" / PLUGIN).read_bytes()
    assert (tmp_path / "host/metrics").stat().st_mode & 0o7777 == 0o1777


@pytest.fixture
def prolog(tmp_path):
    """As installed under tmp_path."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / PLUGIN).symlink_to(nccl.BUILD / "lib" / PLUGIN)
    return shutil.copytree(DEPLOY, tmp_path / "share/echelon/deploy") / "slurm-task-prolog"


def exports_of(prolog, **variables):
    output = launch.run(["env", "-i", *(f"{name}={value}" for name, value in variables.items()), prolog])
    return dict(line.removeprefix("export ").split("=", 1) for line in output.stdout.splitlines())


def test_the_prolog_adds_to_the_jobs_variables_once(prolog, tmp_path):
    (tmp_path / "link").symlink_to(prolog)
    exports = exports_of(tmp_path / "link", PATH="/none", LD_LIBRARY_PATH="/my libs", ECHELON_METRICS="off")
    assert exports == {
        "LD_LIBRARY_PATH": f"/my libs:{tmp_path}/lib",
        "NCCL_NET_PLUGIN": "echelon",
        "NCCL_NET": "Echelon",
        "NCCL_NET_PLUGIN_REF_COUNT": "1",
    }
    assert "LD_LIBRARY_PATH" not in exports_of(prolog, **exports)


def test_the_prolog_leaves_alone_a_job_with_another_network_and_a_host_with_no_plugin(prolog, tmp_path):
    assert exports_of(prolog, NCCL_NET_PLUGIN="none") == exports_of(prolog, NCCL_NET="IB") == {}
    (tmp_path / "lib" / PLUGIN).unlink()
    assert exports_of(prolog) == {}


def test_slurm_gives_each_task_what_the_prolog_prints(prolog, namespaces, tmp_path):
    if not (SLURM / "usr/bin/srun").exists() or os.geteuid() != 0:
        unavailable("Slurm needs root, and Debian's packages, which ./dev fetches")
    task = ["sh", "-c", 'echo "$NCCL_NET_PLUGIN $NCCL_NET ${LD_LIBRARY_PATH##*:}"']
    srun = ["srun", "-N", 2, f"--task-prolog={prolog}", *task]
    output = launch.run([nccl.ROOT / "tests/testbed/slurm-bed", SLURM, 2, *srun]).stdout
    assert output.splitlines() == [f"echelon Echelon {tmp_path}/lib"] * 2
