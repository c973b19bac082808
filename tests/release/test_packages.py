"""The packages, unpacked elsewhere and used with the checkout hidden."""

import re
import shutil

import pytest

from tests.testbed import launch, nccl

USER = """
#include <echelon/hints.h>
#include <cstdio>
#include "workload/scenario/scenario.h"
int main() {
  echelon_mark_iteration();
  const char* text = "jobs: [{name: found, tasks: [{id: a, compute: 1s, rank: 0}]}]";
  std::puts(echelon::parse_scenario(text, "s.yaml").jobs[0].name.c_str());
}
"""
USER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(echelon 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user echelon::scheduler echelon::hints)
"""


@pytest.fixture(scope="module")
def prefixes(portable_plugin, tmp_path_factory):
    launch.run([nccl.ROOT / "dev", "package"])
    folder = tmp_path_factory.mktemp("installed")
    launch.run(["dpkg-deb", "-x", max((nccl.BUILD / "packages").glob("*.deb")), folder / "root"])
    shutil.unpack_archive(max((nccl.BUILD / "packages").glob("*.tar.gz")), folder / "moved")
    return {"deb": folder / "root/usr", "tarball": next((folder / "moved").iterdir())}


def without_the_checkout(*command):
    hide = 'mount -t tmpfs none "$1" && cd / && shift && exec "$@"'
    return launch.Bed(0).around(["sh", "-c", hide, "-", nccl.ROOT, *command])


@pytest.mark.parametrize("kind", ["deb", "tarball"])
def test_it_simulates_and_carries_an_all_reduce(prefixes, kind, release, namespaces, tmp_path):
    command = prefixes[kind] / "bin/echelon"
    assert launch.result_of(without_the_checkout(command, "sim", "examples/llama.yaml", "--json"))["runs"]
    exports = launch.result_of(without_the_checkout(command, "doctor", "--json"))["exports"]
    assert str(prefixes[kind]) in exports[0]

    rig = shutil.copy(nccl.BUILD / "bin/nccl-rig", tmp_path)
    nvml = nccl.BUILD / "tests/standin/libnvidia-ml.so.1"  # The stand-in GPU wants it back in its place.
    restore = f"install -D {shutil.copy(nvml, tmp_path)} {nvml}"
    job = [rig, "--nccl", nccl.library(release), "collectives", "--ranks", 2, "--sizes", "4,5000016"]
    script = "\n".join([restore, f"export LD_LIBRARY_PATH={nccl.CACHE}/libstdcxx/lib", *exports, '"$@"'])
    assert launch.result_of(without_the_checkout("sh", "-c", script, "-", *job))["checked"] == 7 * 2


@pytest.mark.parametrize("kind", ["deb", "tarball"])
def test_the_deployment_files_come_along_and_find_the_plugin(prefixes, kind):
    deploy = prefixes[kind] / "share/echelon/deploy"
    assert {file.name for file in deploy.iterdir()} == {
        file.name for file in (nccl.ROOT / "packaging/deploy").iterdir()
    }
    assert f"{prefixes[kind]}/lib\n" in launch.run([deploy / "slurm-task-prolog"]).stdout
    copied = re.search(r"install -m 755 /usr/(\S+)", (deploy / "daemonset.yaml").read_text())[1]
    assert (prefixes[kind] / copied).is_file()


def test_the_plugin_needs_only_an_old_glibc_and_shows_only_its_tables(prefixes):
    plugin = prefixes["tarball"] / "lib/libnccl-net-echelon.so"
    headers = launch.run(["objdump", "-p", plugin]).stdout
    needed = re.findall(r"NEEDED +(\S+)", headers)
    assert needed and all(re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name) for name in needed), needed
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 28
    assert "RPATH" not in headers and "RUNPATH" not in headers

    def symbols(which):
        return launch.run(["nm", "-D", "-j", f"--{which}-only", plugin]).stdout.split()

    assert [name for name in symbols("defined") if not name.startswith(("nccl", "echelon_"))] == []
    # _ZGTt marks libstdc++'s weak hooks for transactional memory, which nothing calls.
    assert [name for name in symbols("undefined") if re.match("_Z(?!GTt)|_Unwind|__gxx", name)] == []


def test_cmake_and_pkg_config_find_the_library(prefixes, namespaces, tmp_path):
    (tmp_path / "user.cpp").write_text(USER)
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    script = """
        cd "$1"
        cmake -G Ninja -B b -DCMAKE_PREFIX_PATH="$2" >&2 && cmake --build b >&2 && b/user
        g++ -std=c++20 user.cpp $(PKG_CONFIG_PATH="$2/lib/pkgconfig" pkg-config --cflags --libs echelon)
        ./a.out
    """
    result = launch.run(without_the_checkout("sh", "-ec", script, "-", tmp_path, prefixes["tarball"]))
    assert result.stdout.split() == ["found", "found"]


def test_the_python_package_installs_from_a_package_and_from_git(prefixes, torch_python, tmp_path):
    packed = shutil.copytree(prefixes["deb"] / "share/echelon/python", tmp_path / "packed")
    shutil.copytree(packed, tmp_path / "repository/python")
    git = ["git", "-C", tmp_path / "repository", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        launch.run([*git, *step])
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    for index, source in enumerate((packed, f"git+file://{tmp_path}/repository#subdirectory=python")):
        target = tmp_path / str(index)
        launch.run([torch_python, "-m", "pip", "install", *offline, "--target", target, source])
        assert (target / "echelon/py.typed").exists()
        python = launch.with_variables({"PYTHONPATH": target}, ["/usr/bin/python3", "-S"])
        launch.run([*python, "-c", "import echelon; assert not echelon.available()"])
        assert "--world-size" in launch.run([*python, "-m", "echelon.megatron", "--help"]).stdout


@pytest.mark.parametrize(
    ("file", "line", "reason"),
    [
        ("scheduler/gate/a.h", '#include "sim/engine/engine.h"', "uses only: base"),
        ("scheduler/gate/a.cpp", "auto now = std::chrono::steady_clock::now();", "no clock"),
        ("sim/engine/a.cpp", '#include "../../cli/commands.h"', "sim/ uses only"),
        ("sim/engine/a.cpp", '#include "sim/search/ceiling.h"', "includes run one way"),
        (
            "nccl-plugin/transport/a.h",
            '#include "nccl-plugin/transport/tcp/frames.h"',
            "includes run one way",
        ),
        ("sim/new/a.cpp", "", "has no place"),
        ("nccl-plugin/a.h", "#include <yaml-cpp/yaml.h>", "no YAML"),
    ],
)
def test_the_build_refuses_what_a_folder_may_not_use(tmp_path, file, line, reason):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(line + "\n")
    result = launch.run(["cmake", f"-DROOT={tmp_path}", "-P", nccl.ROOT / "cmake/folder_rules.cmake"], 1)
    assert reason in " ".join(result.stderr.split())
