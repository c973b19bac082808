#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <link.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "base/text.h"
#include "cli/doctor/checks.h"
#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/base/settings.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;
using plugin::environment;

constexpr std::pair kNetVersions{8, 12};
constexpr std::pair kProfilerVersions{1, abi::kNewestProfilerVersion};

std::optional<fs::path> first_match(const std::string& pattern) {
  glob_t found{};
  std::optional<fs::path> first;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) first = found.gl_pathv[0];
  globfree(&found);
  return first;
}

std::optional<fs::path> as_the_loader_finds(const char* name) {
  void* const library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) return std::nullopt;
  return map->l_name;
}

/// PyTorch's wheels bring their own, and prefer it to any other.
std::optional<fs::path> find_nccl() {
  std::vector<fs::path> prefixes;
  for (const std::string& folder : split(environment("PATH").value_or(""), ':')) {
    std::error_code absent;
    if (!fs::exists(fs::path(folder) / "python3", absent)) continue;
    prefixes = {fs::path(folder) / "..", fs::path(folder) / "../local"};
    break;
  }
  for (const fs::path& prefix : prefixes) {
    for (const char* place : {"lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2", "lib/libnccl.so.2"}) {
      if (const auto found = first_match(prefix / place)) return found->lexically_normal();
    }
  }
  return as_the_loader_finds("libnccl.so.2");
}

/// What follows each of the markers in the file, so far as it is digits and dots. Reading it needs no CUDA.
std::vector<std::set<std::string>> numbers_after(const std::vector<std::string>& markers,
                                                 const fs::path& file) {
  constexpr std::size_t kOverlap = 64;
  std::vector<std::set<std::string>> numbers(markers.size());
  std::ifstream stream(file, std::ios::binary);
  std::string block(1 << 22, '\0');
  while (stream.read(&block[kOverlap], static_cast<std::streamsize>(block.size() - kOverlap)).gcount() > 0) {
    const std::string_view text(block.data(), kOverlap + stream.gcount());
    for (std::size_t index = 0; index < markers.size(); ++index) {
      for (std::size_t at = 0; (at = text.find(markers[index], at)) != std::string_view::npos;) {
        at += markers[index].size();
        const std::size_t end = text.find_first_not_of("0123456789.", at);
        if (end != at && end != std::string_view::npos) numbers[index].emplace(text.substr(at, end - at));
      }
    }
    std::copy(block.end() - kOverlap, block.end(), block.begin());
  }
  return numbers;
}

std::optional<int> newest_in_common(const std::set<std::string>& theirs, std::pair<int, int> ours) {
  for (int version = ours.second; version >= ours.first; --version) {
    if (theirs.contains(std::to_string(version))) return version;
  }
  return std::nullopt;
}

std::optional<fs::path> on_the_library_path(const std::string& name) {
  const std::string folders = environment("LD_LIBRARY_PATH").value_or("") +
                              ":/usr/local/lib:/usr/lib:/usr/lib64:/usr/lib/*-linux-gnu";
  for (const std::string& folder : split(folders, ':')) {
    if (auto found = first_match(fs::path(folder) / name)) return found;
  }
  return std::nullopt;
}

bool is_echelon(const std::string& name) {
  return fs::path(name).filename().string().find("echelon") != std::string::npos;
}

}  // namespace

void check_nccl(const std::string& chosen, Findings& findings) {
  const std::optional<fs::path> file = chosen.empty() ? find_nccl() : fs::path(chosen);
  if (!file) {
    return findings.warning("NCCL", "no libnccl.so.2 is in Python's packages or on the library path",
                            "Run this in the job's environment, or name the library with --nccl.");
  }
  const auto numbers = numbers_after({"NCCL version ", "ncclNetPlugin_v", "ncclProfiler_v"}, *file);
  const std::string release =
      fmt::format("{} at {}", numbers[0].empty() ? "a library" : *numbers[0].begin(), file->string());
  const auto net = newest_in_common(numbers[1], kNetVersions);
  const auto profiler = newest_in_common(numbers[2], kProfilerVersions);
  if (!net) {
    findings.problem("NCCL",
                     fmt::format("{} has none of the net interfaces v{} to v{}", release, kNetVersions.first,
                                 kNetVersions.second),
                     "Use NCCL 2.23 or later.");
  } else if (!profiler) {
    findings.warning("NCCL",
                     fmt::format("{} will use net v{} and has no profiler interface, so nothing is ordered",
                                 release, *net),
                     "Use NCCL 2.23 or later.");
  } else {
    findings.ok("NCCL", fmt::format("{} will use net v{} and profiler v{}", release, *net, *profiler));
  }
  // These releases take GIN only from the net plugin that carries the job.
  const std::set<std::string> without_gin{"2.28.7", "2.28.9", "2.29.2", "2.29.3"};
  if (!numbers[0].empty() && without_gin.contains(*numbers[0].begin()) &&
      plugin::vendor_named_in(environment("ECHELON_TRANSPORT").value_or("")).empty()) {
    findings.warning("GIN", "with Echelon, this release has no GPU-initiated networking",
                     "If the job's kernels use NCCL's device API across hosts, use NCCL 2.29.7 or later.");
  }
}

void check_other_plugins(Findings& findings) {
  const std::string profiler = environment("NCCL_PROFILER_PLUGIN").value_or("echelon");
  if (lowercase(profiler) == "none") {
    findings.problem("profiler", "NCCL_PROFILER_PLUGIN is none, so sends cannot be tagged or ordered",
                     "unset NCCL_PROFILER_PLUGIN");
  } else if (!is_echelon(profiler)) {
    findings.ok("profiler", fmt::format("NCCL_PROFILER_PLUGIN asks for {}, to be chained behind Echelon's",
                                        quote(profiler)));
  }
  if (const auto net = environment("NCCL_NET"); net && lowercase(*net) != "echelon")
    findings.problem("NCCL_NET", fmt::format("it is {}, so NCCL will pass Echelon over", quote(*net)),
                     "export NCCL_NET=Echelon");

  if (!plugin::vendor_named_in(environment("ECHELON_TRANSPORT").value_or("")).empty()) return;
  std::optional<std::string> vendor = environment("NCCL_NET_PLUGIN");
  if (!vendor || is_echelon(*vendor) || lowercase(*vendor) == "none")
    vendor = on_the_library_path("libnccl-net.so");
  if (!vendor || is_echelon(*vendor)) return;
  findings.warning(
      "other plugin", fmt::format("Echelon takes the place of the net plugin {}", *vendor),
      fmt::format("If the network needs it, as EFA and Slingshot do: export ECHELON_TRANSPORT=plugin:{}",
                  *vendor));
}

}  // namespace echelon::cli
