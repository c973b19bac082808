#include "cli/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace echelon::cli {

using namespace std::chrono_literals;

ProgressBar::ProgressBar()
    : on_terminal_(isatty(STDERR_FILENO) != 0), next_(std::chrono::steady_clock::now() + 500ms) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::show(const std::string& stage, double share) {
  constexpr int kWidth = 30;
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_) return;
  next_ = now + 100ms;
  drawn_ = true;
  share = std::clamp(share, 0.0, 1.0);
  const std::string filled(static_cast<std::size_t>(share * kWidth), '#');
  fmt::print(stderr, "\r[{:<{}}] {:3.0f}% {}\x1b[K", filled, kWidth, 100 * share, stage);
}

}  // namespace echelon::cli
