#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/input_error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "bench/driver/launcher.h"
#include "bench/driver/nccl_conf.h"
#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/locations.h"
#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "nccl-plugin/base/settings.h"
#include "sim/compare/lone_operation.h"

namespace echelon::cli {
namespace {

constexpr int kWrongDataStatus = 1;
constexpr int kMostLocalRanks = 256;

/// In nccl-tests a bare K, M or G is binary.
Bytes size_of(const std::string& text) {
  return parse_bytes(!text.empty() && std::string_view("kmgKMG").find(text.back()) != std::string_view::npos
                         ? text + "iB"
                         : text);
}

std::vector<Bytes> sizes_of(const BenchOptions& options) {
  constexpr std::size_t kMostSizes = 100'000;
  const Bytes most = size_of(options.most);
  const Bytes step = size_of(options.step);
  std::vector<Bytes> sizes;
  for (Bytes size = size_of(options.least); size <= most;) {
    sizes.push_back(size);
    if (sizes.size() > kMostSizes)
      throw InputError("the sweep has more than 100,000 sizes; raise -i or use -f");
    if (options.factor > 1 && size.count > most.count / options.factor) break;
    size.count = options.factor > 1 ? std::max<std::uint64_t>(size.count * options.factor, 1)
                                    : size.count + step.count;
  }
  if (sizes.empty()) throw InputError(fmt::format("-b {} is above -e {}", options.least, options.most));
  return sizes;
}

TransferKind kind_of(const std::string& collective) {
  std::string name = lowercase(collective);
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  const auto kind = transfer_kind_named(name == "sendrecv" ? "send" : name);
  if (kind && !is_rooted(*kind)) return *kind;
  throw InputError("unknown collective " + quote(collective) + "; " +
                   suggest(collective, {"allreduce", "allgather", "reducescatter", "alltoall", "sendrecv"}));
}

void check_memory(Bytes largest, int local_ranks) {
  const Bytes present{static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)};
  const Bytes needed{3 * largest.count * local_ranks};
  if (needed <= present) return;
  throw InputError(
      fmt::format("the sweep needs {} of memory (three buffers a rank) and this host has {}; lower -e",
                  to_string(needed), to_string(present)));
}

int local_rank(const driver::Bootstrap& bootstrap) {
  for (const char* name : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const auto rank = plugin::environment_integer(name, 0, kMostRanks)) return *rank;
  }
  return bootstrap.rank();
}

/// Prints the rows as they come, unless this rank is silent. Returns the exit status.
int run_sweep(BenchReport report, const driver::Sweep& sweep, const BenchOptions& options, bool silent,
              const std::function<driver::SweepRow(Bytes)>& measure) {
  const auto show = [&](const std::string& text, bool wanted) {
    if (silent || !wanted) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  show(report.header(), !options.json);
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    for (const Bytes size : sweep.sizes) show(report.add(measure(size)), !options.json);
  }
  show(options.json ? report.json() : report.footer(), true);
  if (silent) return 0;
  if (!options.json_file.empty()) write_output_file(options.json_file, report.json());
  return report.wrong() == 0 ? 0 : kWrongDataStatus;
}

int run_simulated(const driver::Sweep& sweep, const BenchOptions& options) {
  Topology topology = read_topology(*options.simulated_topology, options.assumed, options.ranks.value_or(0));
  const int ranks = options.ranks.value_or(static_cast<int>(topology.gpu_count()));
  if (options.network != "packet") apply_lasting_faults(topology);
  sim::LoneOperation operation(std::move(topology), sweep.kind, ranks);
  const BenchReport report(options.collective, sweep, ranks, *options.simulated_topology, true);
  return run_sweep(report, sweep, options, false, [&](Bytes size) {
    ProgressBar bar;
    if (options.network == "packet")
      operation.use_packets([&](double share) { bar.show(to_string(size), share); });
    driver::SweepRow row = sweep.row_for(size, ranks);
    row.in_place = sweep.measurement_of(row.size, ranks, operation.time_of(row.size));
    row.in_place.wrong = 0;
    row.out_of_place = row.in_place;
    return row;
  });
}

int run_rank(driver::Bootstrap& bootstrap, driver::Sweep sweep, const BenchOptions& options) {
  const driver::PluginLibrary library(plugin_path(options.plugin));
  const int devices = driver::Net::open(library, driver::kNewestNetVersion)->devices();
  if (options.device >= devices)
    throw InputError(fmt::format("--device: the plugin has {} devices", devices));
  sweep.device = options.device.value_or(local_rank(bootstrap));
  driver::SweepRunner runner(library, bootstrap, sweep);

  return run_sweep({options.collective, sweep, bootstrap.ranks(), runner.device_name(), false}, sweep,
                   options, bootstrap.rank() != 0, [&](Bytes size) { return runner.measure(size); });
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const driver::Sweep sweep{.kind = kind_of(options.collective),
                            .elements = driver::Elements::named(options.type, options.reduction),
                            .sizes = sizes_of(options),
                            .warm_ups = options.warm_ups,
                            .iterations = options.iterations,
                            .operations_per_iteration = options.operations_per_iteration,
                            .checks = options.checks,
                            .average = static_cast<driver::Sweep::Average>(options.average)};
  if (options.simulated_topology) return run_simulated(sweep, options);
  if (!options.transport.empty()) setenv("ECHELON_TRANSPORT", options.transport.c_str(), 1);
  for (const std::filesystem::path& file : driver::nccl_conf_files()) driver::apply_nccl_conf(file);
  plugin::Settings::from_environment();  // A mistake is reported once, not by every rank.

  const Seconds timeout{options.timeout_s};
  const auto main = [&](driver::Bootstrap& bootstrap) { return run_rank(bootstrap, sweep, options); };
  const int launched = driver::launched_ranks().value_or(1);
  if (launched > 1 && options.ranks.value_or(launched) != launched) {
    throw InputError(fmt::format("--ranks is {} but the launcher started {}; leave the flag out",
                                 *options.ranks, launched));
  }
  const int local_ranks = launched > 1 ? 1 : options.ranks.value_or(2);
  if (local_ranks > kMostLocalRanks)
    throw InputError(
        fmt::format("--ranks: at most {} run on one host; use a launcher or --simulate", kMostLocalRanks));
  check_memory(sweep.sizes.back(), local_ranks);
  return launched > 1 ? driver::run_launched_rank(options.master, timeout, main)
                      : driver::run_local_ranks(local_ranks, timeout, main);
}

}  // namespace echelon::cli
