#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <fstream>

#include "base/descriptor.h"
#include "base/input_error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "bench/driver/launcher.h"
#include "bench/driver/nccl_conf.h"
#include "cli/bench_comparison.h"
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

driver::Call collective_named(const std::string& collective, int root) {
  using Variant = driver::Call::Variant;
  std::string name = lowercase(collective);
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  if (name == "hypercube") return {.kind = TransferKind::allgather, .variant = Variant::hypercube};
  if (name == "gather" || name == "scatter")
    return {.kind = TransferKind::alltoall,
            .root = root,
            .variant = name == "gather" ? Variant::gather : Variant::scatter};
  if (const auto kind = transfer_kind_named(name == "sendrecv" ? "send" : name))
    return {.kind = *kind, .root = root};
  throw InputError("unknown collective " + quote(collective) + "; " +
                   suggest(collective, {"allreduce", "allgather", "reducescatter", "alltoall", "sendrecv",
                                        "broadcast", "reduce", "gather", "scatter", "hypercube"}));
}

void check_the_ranks(const driver::Call& call, int ranks) {
  if (call.root >= ranks)
    throw InputError(fmt::format("--root is {}, and the ranks are from 0 to {}", call.root, ranks - 1));
  if (call.variant == driver::Call::Variant::hypercube && !std::has_single_bit(static_cast<unsigned>(ranks)))
    throw InputError(fmt::format("a hypercube needs a power of two of ranks, and not {}", ranks));
}

driver::Sweep sweep_of(const BenchOptions& options) {
  driver::Sweep sweep{.collective = collective_named(options.collective, options.root),
                      .elements = driver::Elements::named(options.type, options.reduction),
                      .sizes = sizes_of(options),
                      .warm_ups = options.warm_ups,
                      .iterations = options.iterations,
                      .operations_per_iteration = options.operations_per_iteration,
                      .checks = options.checks,
                      .average = static_cast<driver::Sweep::Average>(options.average)};
  // Its test data has no zeros, so it shows every byte that is not copied.
  if (!sweep.collective.reduces()) sweep.elements = driver::Elements::named(options.type, "max");
  if (!options.background.empty())
    sweep.background = {collective_named(options.background, options.root), size_of(options.background_size)};
  return sweep;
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

/// Prints the rows as they come, unless it is silent.
sim::Json run_sweep(BenchReport report, const driver::Sweep& sweep, const BenchOptions& options, bool silent,
                    const std::function<driver::SweepRow(Bytes)>& measure) {
  const auto show = [&](const std::string& text) {
    if (silent || options.json) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  show(report.header());
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    for (const Bytes size : sweep.sizes) show(report.add(measure(size)));
  }
  show(report.footer());
  return report.json();
}

bool has_wrong_data(const sim::Json& measured) {
  return measured["wrong"] > 0 || (measured.contains("in_place") && has_wrong_data(measured["in_place"])) ||
         (measured.contains("nccl") && has_wrong_data(measured["nccl"]));
}

/// Returns the exit status.
int conclude(const sim::Json& report, const BenchOptions& options) {
  if (options.json) fmt::print("{}", sim::to_line(report));
  if (!options.json_file.empty()) write_output_file(options.json_file, sim::to_line(report));
  if (!options.html.empty()) write_output_file(options.html, bench_page(report));
  const bool is_wrong = std::any_of(report["rows"].begin(), report["rows"].end(), has_wrong_data);
  if (is_wrong && options.compare) std::fputs("echelon: some of the data arrived wrong\n", stderr);
  return is_wrong ? kWrongDataStatus : 0;
}

int run_simulated(const driver::Sweep& sweep, const BenchOptions& options) {
  Topology topology = read_topology(*options.simulated_topology, options.assumed, options.ranks.value_or(0));
  const int ranks = options.ranks.value_or(static_cast<int>(topology.gpu_count()));
  check_the_ranks(sweep.collective, ranks);
  if (sweep.collective.variant != driver::Call::Variant::plain || sweep.collective.root != 0)
    throw InputError("--simulate has no gather, scatter or hypercube, and its root is rank 0");
  if (options.network != "packet") apply_lasting_faults(topology);
  sim::LoneOperation operation(std::move(topology), sweep.collective.kind, ranks);
  const BenchReport report(options.collective, sweep, ranks, *options.simulated_topology, true);
  const sim::Json result = run_sweep(report, sweep, options, false, [&](Bytes size) {
    ProgressBar bar;
    if (options.network == "packet")
      operation.use_packets([&](double share) { bar.show(to_string(size), share); });
    driver::SweepRow row = sweep.row_for(size, ranks);
    row.in_place = sweep.measurement_of(row.size, ranks, operation.time_of(row.size));
    row.in_place.wrong = 0;
    row.out_of_place = row.in_place;
    return row;
  });
  return conclude(result, options);
}

sim::Json measure_through_the_plugin(driver::Bootstrap& bootstrap, driver::Sweep sweep,
                                     const BenchOptions& options) {
  const driver::PluginLibrary library(plugin_path(options.plugin));
  const int devices = driver::Net::open(library, driver::kNewestNetVersion)->devices();
  if (options.device >= devices)
    throw InputError(fmt::format("--device: the plugin has {} devices", devices));
  sweep.device = options.device.value_or(local_rank(bootstrap));
  driver::SweepRunner runner(library, bootstrap, sweep);

  if (options.compare) runner.settle(Seconds{1});
  return run_sweep({options.collective, sweep, bootstrap.ranks(), runner.device_name(), false}, sweep,
                   options, bootstrap.rank() != 0 || options.compare,
                   [&](Bytes size) { return runner.measure(size); });
}

/// In a process of its own, as the plugin reads its settings once. Empty if that failed, and has said why.
std::optional<sim::Json> measure_one_side(BenchComparison::Side side, driver::Bootstrap& bootstrap,
                                          const driver::Sweep& sweep, const BenchOptions& options) {
  const Descriptor result(memfd_create("sweep", 0));
  const std::string path = fmt::format("/proc/self/fd/{}", *result);
  const int status = driver::run_in_children(1, [&](int) {
    // Trials would put unordered iterations among the timed ones.
    setenv("ECHELON_POLICY", side == BenchComparison::kNccl ? "fair" : "static", 1);
    if (side == BenchComparison::kNccl) setenv("ECHELON_PATHS", "1", 1);
    std::ofstream file(path);
    try {
      return (file << measure_through_the_plugin(bootstrap, sweep, options) << std::flush) ? 0 : 2;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "echelon: rank %d: %s\n", bootstrap.rank(), error.what());
      return 2;
    }
  });
  return status == 0 ? std::optional(sim::Json::parse(std::ifstream(path))) : std::nullopt;
}

int compare_on_a_rank(driver::Bootstrap& bootstrap, const driver::Sweep& sweep, const BenchOptions& options) {
  BenchComparison comparison(options.background);
  std::optional<ProgressBar> bar;
  if (bootstrap.rank() == 0) bar.emplace();
  for (int run = 0; run < 2 * options.rounds; ++run) {
    if (bar) bar->show("comparing", 0.5 * run / options.rounds);
    // The sides take turns to go first.
    const auto side = static_cast<BenchComparison::Side>((run + run / 2) % 2);
    std::optional<sim::Json> measured = measure_one_side(side, bootstrap, sweep, options);
    if (!measured) return 2;
    comparison.add(side, std::move(*measured));
  }
  if (!bar) return 0;
  bar.reset();
  const sim::Json report = comparison.json();
  if (!options.json) fmt::print("{}", BenchComparison::text_of(report));
  return conclude(report, options);
}

int run_rank(driver::Bootstrap& bootstrap, const driver::Sweep& sweep, const BenchOptions& options) {
  if (options.compare) return compare_on_a_rank(bootstrap, sweep, options);
  const sim::Json report = measure_through_the_plugin(bootstrap, sweep, options);
  return bootstrap.rank() == 0 ? conclude(report, options) : 0;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const driver::Sweep sweep = sweep_of(options);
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
  check_the_ranks(sweep.collective, std::max(launched, local_ranks));
  if (sweep.background) check_the_ranks(sweep.background->collective, std::max(launched, local_ranks));
  check_memory({sweep.sizes.back().count + (sweep.background ? sweep.background->size.count : 0)},
               local_ranks);
  return launched > 1 ? driver::run_launched_rank(options.master, timeout, main)
                      : driver::run_local_ranks(local_ranks, timeout, main);
}

}  // namespace echelon::cli
