#pragma once

// What a command needs that runs until it is stopped.

#include <map>
#include <string>

#include "base/units.h"

namespace echelon {

/// From then on, SIGTERM, SIGINT and SIGHUP only make is_stopping() true.
void stop_on_signals();
bool is_stopping();
/// On the steady clock. It ends early once is_stopping().
void rest_until(Nanoseconds time);

/// A line on standard error, where systemd adds the time.
void say(const std::string& message);

/// Says each thing once, until there is something else to say of its subject. Used by one thread.
class StatusLog {
 public:
  void say(const std::string& subject, const std::string& message);
  /// Speaks only if something was said of the subject.
  void end(const std::string& subject, const std::string& message = "");

 private:
  std::map<std::string, std::string> latest_;
};

}  // namespace echelon
