#include "nccl-plugin/telemetry/metrics.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/path_events.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/host/shared_folder.h"

namespace echelon::plugin {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBestTimes = 256;
constexpr std::chrono::minutes kAbandonedAfter{10};

/// Prometheus refuses a whole file for one byte that is not UTF-8.
std::string label(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += (letter & 0x80) != 0 ? '?' : letter;
  }
  return '"' + escaped + '"';
}

std::string heading(std::string_view name, std::string_view help) {
  return fmt::format("# HELP echelon_{0} {1}\n# TYPE echelon_{0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

}  // namespace

fs::path metrics_folder(const std::string& setting) {
  if (setting.empty()) return fmt::format("/dev/shm/echelon-{}", geteuid());
  return lowercase(setting) == "off" ? "" : setting;
}

std::string metrics_name(const std::string& process) {
  // Pods on the host's network have its name, and number their processes alike.
  return fmt::format("echelon.{}.{}.{}.prom", host_name(), namespace_id("pid"), process);
}

Metrics::Metrics(const Settings& settings, Sources sources)
    : settings_(settings),
      sources_(sources),
      folder_(metrics_folder(settings.metrics)),
      is_default_folder_(settings.metrics.empty()),
      name_(metrics_name(std::to_string(process_id()))),
      labels_(fmt::format(R"(job_name={},rank="{}",process="{}",pid_namespace="{}")",
                          label(settings.job.empty() ? settings.cluster_job : settings.job),
                          settings.rank ? std::to_string(*settings.rank) : "", process_id(),
                          namespace_id("pid"))) {}

void Metrics::add(const Watched& operation) {
  Counters& counters = communicators_[operation.communicator.id];
  const Recording::Call& call = operation.call;
  counters.identity = operation.communicator;
  if (call.size >= counters.largest)
    std::tie(counters.role, counters.source, counters.largest) =
        std::tie(operation.role, operation.source, call.size);
  ++counters.operations;
  counters.sent += call.sent.count;
  counters.held += operation.held;
  if (call.timing.ready == Timing::kNever || call.timing.end == Timing::kNever) return;
  if (counters.best_times.size() == kMostBestTimes) counters.best_times.clear();
  const double time = call.timing.end - call.timing.ready;
  double& best = counters.best_times.try_emplace(operation.signature().whole, time).first->second;
  best = std::min(best, time);
  counters.tardiness += Seconds{time - best};
}

std::string Metrics::of_the_communicators() const {
  std::string text = heading("communicator_info", "A communicator's role, and where its order comes from.");
  const auto labels_of = [&](const Counters& one) {
    return fmt::format(R"({},communicator="{}")", labels_, one.identity.id);
  };
  for (const auto& [id, one] : communicators_) {
    text += fmt::format(
        "echelon_communicator_info{{{},hash=\"{:016x}\",ranks=\"{}\",role=\"{}\",source=\"{}\"}} 1\n",
        labels_of(one), one.identity.hash, one.identity.ranks, name_of(one.role), name_of(one.source));
  }
  const auto add = [&](std::string_view name, std::string_view help, auto value_of) {
    text += heading(name, help);
    for (const auto& [id, one] : communicators_)
      text += fmt::format("echelon_{}{{{}}} {}\n", name, labels_of(one), value_of(one));
  };
  add("operations_total", "Operations that have ended.", [](const Counters& one) { return one.operations; });
  add("sent_bytes_total", "Bytes sent over the network.", [](const Counters& one) { return one.sent; });
  add("throughput_bytes_per_second", "Bytes sent lately, over a second or two iterations.",
      [](const Counters& one) { return one.throughput; });
  add("held_seconds_total", "Time that sends waited at the gate, summed over connections.",
      [](const Counters& one) { return one.held.count(); });
  add("tardiness_seconds_total", "Time that operations took beyond the best seen for their like.",
      [](const Counters& one) { return one.tardiness.count(); });
  return text;
}

std::string Metrics::of_the_nics() const {
  using Totals = LinkMeters::NicTotals;
  const std::map<std::string, Totals> nics = sources_.meters.totals_by_nic();
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help, auto value_of) {
    text += heading(name, help);
    for (const auto& [nic, totals] : nics)
      text += fmt::format("echelon_{}{{{},nic={}}} {}\n", name, labels_, label(nic), value_of(totals));
  };
  add("nic_connections", "Connections that send through the NIC.",
      [](const Totals& one) { return one.connections; });
  add("nic_sent_bytes_total", "Bytes sent through the NIC.", [](const Totals& one) { return one.sent; });
  add("nic_busy_seconds_total", "Time that sends waited for the network, summed over connections.",
      [](const Totals& one) { return one.busy.count(); });
  add("nic_delivered_bytes_total", "Bytes delivered in that time.",
      [](const Totals& one) { return one.delivered; });
  return text;
}

std::string Metrics::of_the_process() const {
  const Learner& learner = sources_.learner;
  std::string text;
  const auto add_one = [&](std::string_view name, std::string_view help, auto value) {
    text += heading(name, help) + fmt::format("echelon_{}{{{}}} {}\n", name, labels_, value);
  };
  add_one("paths_opened_total", "Paths opened beyond each connection's first.", PathEvents::opened.load());
  add_one("failovers_total", "Paths that failed, and whose bytes went on over another.",
          PathEvents::failovers.load());
  add_one("iteration_seconds", "The median of the latest iterations; 0 until they repeat.",
          learner.iteration_length().count());
  if (settings_.policy != Policy::echelon) return text;

  text += heading("decision_info", "The order that the trials have chosen, and whether paths are on.") +
          fmt::format("echelon_decision_info{{{},order=\"{}\",paths=\"{}\"}} 1\n", labels_,
                      sources_.trials.order(), sources_.trials.keeps_to_one_path() ? "one" : "many");
  text += heading("trial_iteration_seconds", "An iteration of the latest trial, with each candidate.");
  const auto [learned, roles, none] = learner.scores();
  for (const auto& [candidate, length] : {std::pair{"learned", learned}, {"roles", roles}, {"none", none}}) {
    if (length > Seconds{0})
      text += fmt::format("echelon_trial_iteration_seconds{{{},candidate=\"{}\"}} {}\n", labels_, candidate,
                          length.count());
  }
  if (!settings_.compares) return text;

  const BlockComparison& pairs = learner.comparison();
  add_one("compared_pairs", "Pairs of blocks of iterations that have been compared.", pairs.pairs());
  if (const std::optional<Gain> gain = pairs.gain()) {
    add_one("gain_ratio", "The job's speed over its speed with NCCL's behaviour.", gain->estimate);
    add_one("gain_low_ratio", "The lower end of the gain's 95% interval.", gain->low);
    add_one("gain_high_ratio", "Its upper end.", gain->high);
  }
  return text;
}

void Metrics::prepare_folder() const {
  std::error_code ignored;
  if (!is_default_folder_ && !fs::exists(folder_, ignored)) {
    // Gates refuse a folder that has the umask's permissions.
    const bool has_gates_too = folder_ == settings_.shared;
    fs::create_directories(has_gates_too ? folder_.parent_path() : folder_, ignored);
    if (has_gates_too) static_cast<void>(SharedFolder(settings_));
  }
  struct stat status {};
  // Anyone may make a name in /dev/shm.
  if (is_default_folder_ && mkdir(folder_.c_str(), S_IRWXU) != 0 &&
      (lstat(folder_.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())) {
    throw InputError({folder_}, "cannot be made, or is another user's");
  }
}

void Metrics::remove_abandoned_files() const {
  for (const fs::path& file : files_in(folder_)) {
    const bool is_ours = file.filename().string().starts_with("echelon.") && file.extension() == ".prom";
    std::error_code gone;
    const auto written = fs::last_write_time(file, gone);
    if (is_ours && !gone && written + kAbandonedAfter < fs::file_time_type::clock::now())
      fs::remove(file, gone);
  }
}

void Metrics::publish(Nanoseconds now) {
  if (folder_.empty() || communicators_.empty() || (published_ && now - *published_ < kInterval)) return;
  if (const Seconds window = now - window_began_; window >= 2 * sources_.learner.iteration_length()) {
    for (auto& [id, one] : communicators_) {
      one.throughput =
          static_cast<double>(one.sent - std::exchange(one.sent_before, one.sent)) / window.count();
      one.largest = {};
    }
    window_began_ = now;
  }
  const bool is_the_first = !std::exchange(published_, now);
  try {
    prepare_folder();  // Each time, as it may have been removed.
    if (is_the_first) remove_abandoned_files();
    write_output_file(folder_ / name_, of_the_communicators() + of_the_nics() + of_the_process());
    is_failing_ = false;
  } catch (const InputError& error) {
    if (std::exchange(is_failing_, true)) return;
    const std::string message = fmt::format(
        "{}. There are no metrics until that is mended; set ECHELON_METRICS to a folder, or to off.",
        error.what());
    is_default_folder_ ? log_info(message) : log_warning(message);
  }
}

void Metrics::withdraw() {
  std::error_code ignored;
  if (std::exchange(published_, std::nullopt)) fs::remove(folder_ / name_, ignored);
}

}  // namespace echelon::plugin
