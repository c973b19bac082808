#include "base/daemon.h"

#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/text.h"

namespace echelon {
namespace {

std::atomic<bool> was_told_to_stop;

}  // namespace

void stop_on_signals() {
  for (const int number : {SIGTERM, SIGINT, SIGHUP})
    std::signal(number, [](int) { was_told_to_stop = true; });
  std::signal(SIGPIPE, SIG_IGN);
}

bool is_stopping() { return was_told_to_stop; }

void rest_until(Nanoseconds time) {
  while (!is_stopping() && now() < time)
    std::this_thread::sleep_for(std::min<Nanoseconds>(time - now(), std::chrono::milliseconds(100)));
}

void say(const std::string& message) { std::fputs((printable(message) + "\n").c_str(), stderr); }

void StatusLog::say(const std::string& subject, const std::string& message) {
  constexpr std::size_t kMostSubjects = 100'000;
  if (latest_.size() > kMostSubjects) latest_.clear();
  if (std::exchange(latest_[subject], message) != message) echelon::say(message);
}

void StatusLog::end(const std::string& subject, const std::string& message) {
  if (latest_.erase(subject) > 0 && !message.empty()) echelon::say(message);
}

}  // namespace echelon
