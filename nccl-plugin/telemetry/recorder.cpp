#include "nccl-plugin/telemetry/recorder.h"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>

#include "base/clock.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"

namespace echelon::plugin {

Recorder::Recorder(const Settings& settings, Nanoseconds origin)
    : folder_(settings.record), room_(settings.most_recorded) {
  if (folder_.empty()) return;
  const auto time_of_day = std::chrono::system_clock::now().time_since_epoch() - (now() - origin);
  process_ = {settings.rank, host_name(),
              static_cast<std::uint64_t>(time_of_day / std::chrono::microseconds(1)),
              settings.policy != Policy::fair, settings.job};
  // The time keeps a restarted container, with the same host and process id, from adding to an old file.
  file_ = fmt::format("{}{}.{}.{}.echelon", settings.rank ? fmt::format("rank{}.", *settings.rank) : "",
                      process_.host, process_id(), process_.origin_us / 1000);
}

void Recorder::add(const Watched& operation) {
  if (folder_.empty()) return;
  const std::size_t before = unwritten_.size();
  if (described_.empty()) encode(process_, unwritten_);
  if (described_.insert(operation.communicator.id).second) encode(operation.communicator, unwritten_);
  encode(operation.call, unwritten_);
  if (unwritten_.size() <= room_.count) return;
  unwritten_.resize(before);
  flush();
  folder_.clear();
  log_info("the recording has reached ECHELON_RECORD_MAX, and ends here");
}

void Recorder::flush() {
  if (unwritten_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string path = folder_ + "/" + file_;
  std::FILE* file = std::fopen(path.c_str(), "abe");
  const bool written = file != nullptr && std::fwrite(unwritten_.data(), unwritten_.size(), 1, file) == 1;
  if ((file != nullptr && std::fclose(file) != 0) || !written) {
    log_warning(fmt::format("{} cannot be written: {}. The recording ends here.", printable(path),
                            std::generic_category().message(errno)));
    folder_.clear();
  }
  room_.count -= unwritten_.size();
  unwritten_.clear();
}

}  // namespace echelon::plugin
