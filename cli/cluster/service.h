// What the agent and the coordinator have in common.
#pragma once

#include <string>

#include "cli/cluster/etcd.h"
#include "cli/commands.h"
#include "scheduler/base/units.h"

namespace echelon::cli {

/// Throws InputError.
EtcdAccess access_from(const EtcdFlags& flags);

/// Where things are in etcd. A job is known there as UID/NAME, so that no user can speak for another's.
struct Keys {
  explicit Keys(const std::string& prefix);

  std::string reports;  ///< Then JOB/HOST.
  std::string plans;    ///< Then JOB.
  std::string beat;     ///< Among the plans.
  std::string election;
  std::string readings;  ///< These two, then HOST.
  std::string clocks;
  std::string power_heartbeat;
  std::string power_election;
};

/// From then on, SIGTERM, SIGINT and SIGHUP only make is_stopping() true.
void stop_on_signals();
bool is_stopping();
/// On the steady clock. It ends early once is_stopping().
void rest_until(Nanoseconds time);

/// A line on standard error, where systemd adds the time.
void say(const std::string& message);

/// Says each thing once, until there is something else to say of its subject. Used by one thread.
class Remarks {
 public:
  void say(const std::string& subject, const std::string& message);
  /// Speaks only if something was said of the subject.
  void end(const std::string& subject, const std::string& message = "");

 private:
  std::map<std::string, std::string> latest_;
};

}  // namespace echelon::cli
