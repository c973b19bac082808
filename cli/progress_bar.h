#pragma once

#include <chrono>
#include <string>

namespace echelon::cli {

/// One line on standard error, which it erases when it ends. It shows only on a terminal, and only once
/// a command has taken long enough to be waited for.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const std::string& stage, double share);

 private:
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace echelon::cli
