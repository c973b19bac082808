#include "cli/cluster/service.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "nccl-plugin/base/clock.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/input_file.h"
#include "scheduler/base/text.h"

namespace echelon::cli {
namespace {

std::atomic<bool> was_told_to_stop;

std::string url_of(std::string endpoint, bool has_tls) {
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (endpoint.find("://") == std::string::npos) return (has_tls ? "https://" : "http://") + endpoint;
  if (endpoint.starts_with("https://") || (endpoint.starts_with("http://") && !has_tls)) return endpoint;
  throw InputError(
      fmt::format("--etcd: {} must begin with {}https://", quote(endpoint), has_tls ? "" : "http:// or "));
}

/// Otherwise a service would stay up, and fail at each call to etcd.
void check_readable(const std::string& file) {
  if (file.empty() || eaccess(file.c_str(), R_OK) == 0 || errno != EACCES) return;
  throw InputError({file},
                   "this user may not read it. Under systemd, name the copy that the unit's LoadCredential "
                   "puts in /run/credentials");
}

}  // namespace

EtcdAccess access_from(const EtcdFlags& flags) {
  EtcdAccess access{{}, {flags.authority, flags.certificate, flags.key}, flags.user};
  for (const std::string& endpoint : split(flags.endpoints, ','))
    access.endpoints.push_back(url_of(endpoint, !flags.authority.empty() || !flags.certificate.empty()));
  if (access.endpoints.empty()) throw InputError("--etcd needs an address, such as https://etcd1:2379");
  for (const std::string& file : {flags.authority, flags.certificate, flags.key, flags.password_file})
    check_readable(file);
  if (!flags.password_file.empty()) {
    access.password = read_input_file(flags.password_file, {4096});
    access.password.erase(access.password.find_last_not_of("\r\n") + 1);
  }
  return access;
}

Keys::Keys(const std::string& prefix) {
  const std::string root = prefix + (prefix.ends_with('/') ? "v1/" : "/v1/");
  reports = root + "reports/";
  plans = root + "plans/";
  beat = plans + "beat";
  election = root + "election";
  readings = root + "power/readings/";
  clocks = root + "power/clocks/";
  power_heartbeat = root + "power/heartbeat";
  power_election = root + "power/election";
}

void stop_on_signals() {
  for (const int number : {SIGTERM, SIGINT, SIGHUP})
    std::signal(number, [](int) { was_told_to_stop = true; });
  std::signal(SIGPIPE, SIG_IGN);
}

bool is_stopping() { return was_told_to_stop; }

void rest_until(Nanoseconds time) {
  while (!is_stopping() && plugin::now() < time)
    std::this_thread::sleep_for(std::min<Nanoseconds>(time - plugin::now(), std::chrono::milliseconds(100)));
}

void say(const std::string& message) { std::fputs((printable(message) + "\n").c_str(), stderr); }

void Remarks::say(const std::string& subject, const std::string& message) {
  constexpr std::size_t kMostSubjects = 100'000;
  if (latest_.size() > kMostSubjects) latest_.clear();
  if (std::exchange(latest_[subject], message) != message) cli::say(message);
}

void Remarks::end(const std::string& subject, const std::string& message) {
  if (latest_.erase(subject) > 0 && !message.empty()) cli::say(message);
}

}  // namespace echelon::cli
