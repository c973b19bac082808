#include "nccl-plugin/telemetry/recorder.h"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"

namespace echelon::plugin {

Recorder::Recorder(const Settings& settings, Nanoseconds origin)
    : origin_(origin), folder_(settings.record), room_(settings.most_recorded) {
  if (folder_.empty()) return;
  const auto time_of_day = std::chrono::system_clock::now().time_since_epoch() - (now() - origin);
  process_ = {settings.rank,
              host_name(),
              static_cast<std::uint64_t>(time_of_day / std::chrono::microseconds(1)),
              settings.policy != Policy::fair,
              settings.job,
              settings.host};
  latest_.set_capacity(kCallsInATail);
  // The time keeps a restarted container, with the same host and process id, from adding to an old file.
  file_ = fmt::format("{}{}.{}.{}.echelon", settings.rank ? fmt::format("rank{}.", *settings.rank) : "",
                      process_.host, process_id(), process_.origin_us / 1000);
}

template <typename Encode>
void Recorder::append(Encode encode_it) {
  has_news_ = true;
  if (is_full_) return;
  const std::size_t before = unwritten_.size();
  encode_it(unwritten_);
  is_full_ = unwritten_.size() > room_.count;
  if (!is_full_) return;
  unwritten_.resize(before);
  log_info("the recording has reached ECHELON_RECORD_MAX. From here on, only its latest operations are kept");
}

void Recorder::note_enqueued(Watched& operation) {
  if (!is_on()) return;
  if (communicators_.empty()) append([&](std::string& output) { encode(process_, output); });
  if (communicators_.emplace(operation.communicator.id, operation.communicator).second)
    append([&](std::string& output) { encode(operation.communicator, output); });
  // Stored times must differ, as they give the order of local calls among the others.
  operation.call.enqueued = latest_enqueued_ =
      std::max(Seconds(operation.enqueued - origin_).count(), latest_enqueued_ + 1.1e-6);
  operation.call.number = enqueued_[Recording::Sequence::of(operation.call)]++;
}

void Recorder::add(const Recording::Call& call) {
  if (!is_on()) return;
  latest_.push_back(call);
  append([&](std::string& output) { encode(call, output); });
}

void Recorder::encode_stall(std::string& output) const {
  for (const auto& [sequence, count] : enqueued_) encode(sequence, count, output);
  encode(stall_, output);
}

void Recorder::add(Recording::Stall stall) {
  stall_ = std::move(stall);
  next_tail_ = {};
  append([&](std::string& output) { stall_.length > 0 ? encode_stall(output) : encode(stall_, output); });
}

void Recorder::add(const std::map<std::uint64_t, Recording::Link>& links) {
  for (const auto& link : links)
    append([&](std::string& output) { encode(link.first, link.second, output); });
}

void Recorder::write_the_rest() {
  const std::string path = folder_ + "/" + file_;
  std::FILE* file = std::fopen(path.c_str(), "abe");
  const bool written = file != nullptr && std::fwrite(unwritten_.data(), unwritten_.size(), 1, file) == 1;
  if ((file != nullptr && std::fclose(file) != 0) || !written)
    throw InputError(
        fmt::format("{} cannot be written: {}", printable(path), std::generic_category().message(errno)));
  room_.count -= unwritten_.size();
  unwritten_.clear();
}

void Recorder::write_the_tail() {
  Recording::Process process = process_;
  process.is_tail = true;
  std::string tail;
  encode(process, tail);
  for (const auto& [id, communicator] : communicators_) encode(communicator, tail);
  for (const Recording::Call& call : latest_) encode(call, tail);
  encode_stall(tail);
  write_output_file(folder_ + "/" + file_ + ".tail", tail);
  has_news_ = false;
}

void Recorder::flush(Nanoseconds now, bool is_last) {
  constexpr std::chrono::seconds kBetweenTails{2};
  const bool is_tail_due = is_full_ && has_news_ && (is_last || now >= next_tail_);
  if (!is_on() || (unwritten_.empty() && !is_tail_due)) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    if (!unwritten_.empty()) write_the_rest();
    if (!is_tail_due) return;
    write_the_tail();
    next_tail_ = now + kBetweenTails;
  } catch (const InputError& error) {
    log_warning(fmt::format("{}. The recording ends here.", error.what()));
    folder_.clear();
  }
}

}  // namespace echelon::plugin
