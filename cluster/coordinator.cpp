#include "cluster/coordinator.h"

#include <fmt/core.h>

#include "base/input_error.h"
#include "cluster/election.h"
#include "cluster/term.h"
#include "cluster/watch_cache.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::milliseconds kIdleWait{100};

/// Returns the job, or nothing for a key that is not a report's.
std::string apply(const std::string& key, const WatchCache::Update& update, ReportsByJob& reports) {
  const std::size_t slash = key.rfind('/');
  if (slash == std::string::npos) return "";
  std::string job = key.substr(0, slash);
  const std::string host = key.substr(slash + 1);
  reports[job].erase(host);
  try {
    if (update.value) reports[job].emplace(host, parse_reports(*update.value, "the report " + key));
  } catch (const InputError& error) {
    say(error.what());
  }
  if (reports[job].empty()) reports.erase(job);
  return job;
}

}  // namespace

void coordinate(const EtcdFlags& flags, const Topology& topology, const ScenarioOptions& reading,
                const sim::SearchOptions& search) {
  const EtcdAccess access = access_from(flags);
  const Keys keys(flags.prefix);
  stop_on_signals();
  Etcd etcd(access);
  WatchCache watch_cache(access, keys.reports);
  const Election election(access, keys);
  ReportsByJob reports;
  std::optional<Term> term;
  StatusLog status;
  const auto catch_up = [&](std::chrono::milliseconds timeout) {
    for (const auto& [key, update] : watch_cache.take(timeout)) {
      if (key.starts_with(keys.measurements)) {
        const std::optional<Measurement> measurement = parse_measurement(update.value.value_or(""));
        if (term && measurement) term->on_measurement(key.substr(keys.measurements.size()), *measurement);
        continue;
      }
      const std::string job = apply(key.substr(keys.reports.size()), update, reports);
      if (term && !job.empty()) term->on_change(job);
    }
  };
  while (!is_stopping()) {
    const bool has_all = watch_cache.has_listed();
    catch_up(term && term->has_work() ? 0 * kIdleWait : kIdleWait);
    const std::optional<Etcd::Leadership> leadership = election.leadership();
    if (term && (!leadership || leadership->revision != term->revision())) term.reset();
    status.say("leadership", leadership ? "elected" : "standing by");
    try {
      if (leadership && has_all && !term) {
        term.emplace(etcd, keys, *leadership, topology, reading, search);
        for (const auto& [job, own] : reports) term->on_change(job);
      }
      if (term) term->step(reports, [&] { catch_up({}); });
      status.end("etcd");
    } catch (const EtcdError& error) {
      status.say("etcd", fmt::format("plans are not published: {}", error.what()));
      std::this_thread::sleep_for(5 * kIdleWait);
    } catch (const InputError& error) {
      say(fmt::format("a group of jobs cannot be planned: {}", error.what()));
    }
  }
}

}  // namespace echelon::cluster
