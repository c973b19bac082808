#include "cluster/service.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/text.h"

namespace echelon::cluster {
namespace {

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
  measurements = reports + "measured/";
  plans = root + "plans/";
  heartbeat = plans + "heartbeat";
  election = root + "election";
  readings = root + "power/readings/";
  clocks = root + "power/clocks/";
  power_heartbeat = root + "power/heartbeat";
  power_election = root + "power/election";
}

}  // namespace echelon::cluster
