#include "nccl-plugin/host/gate_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <random>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/input_file.h"
#include "base/text.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/gate/table.h"

namespace echelon::plugin {
namespace {

/// Never waits, since the holder may be frozen. The lock ends with the descriptor.
bool try_lock(const Descriptor& file) {
  struct flock whole {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  struct stat status {};
  return fcntl(*file, F_OFD_SETLK, &whole) == 0 && fstat(*file, &status) == 0 && status.st_nlink > 0;
}

std::string record_in(const Descriptor& file) {
  std::string record(64, '\0');
  record.resize(std::max<ssize_t>(pread(*file, record.data(), record.size(), 0), 0));
  return record;
}

}  // namespace

GateFile::GateFile(SharedFolder folder, const std::string& job, const std::string& subject, std::size_t size)
    : folder_(std::move(folder)),
      prefix_(fmt::format("{:016x}.v{}.", mix(hash_of(job), hash_of(subject)), GateTable::kVersion)),
      name_(fmt::format("{}{}.gate", prefix_, namespace_id("ipc"))),
      size_(size + sizeof(std::uint64_t)) {}

bool GateFile::tidy_the_folder() const {
  constexpr std::chrono::seconds kKeptWithin{2};
  constexpr std::chrono::minutes kUnusedAfter{10};
  bool has_a_twin = false;
  for (const std::filesystem::path& file : files_in(folder_.path())) {
    std::error_code gone;
    const auto kept = std::filesystem::last_write_time(file, gone);
    if (gone || file.extension() != ".gate" || file.filename() == name_) continue;
    const auto age = std::filesystem::file_time_type::clock::now() - kept;
    has_a_twin = has_a_twin || (age < kKeptWithin && file.filename().string().starts_with(prefix_));
    if (age > kUnusedAfter) std::filesystem::remove(file, gone);
  }
  return has_a_twin;
}

std::uint64_t& GateFile::token_of(const Segment& segment) const {
  return static_cast<std::uint64_t*>(segment.data())[size_ / sizeof(std::uint64_t) - 1];
}

std::string GateFile::record_of(const Segment& segment) const {
  return fmt::format("{} {:016x}\n", segment.id(), token_of(segment));
}

std::optional<Segment> GateFile::segment_in(const Descriptor& file) const {
  const std::string record = record_in(file);
  const auto id = parse_integer(record.substr(0, record.find(' ')));
  std::optional<Segment> segment = id ? Segment::attach(static_cast<int>(*id), size_) : std::nullopt;
  if (segment && record_of(*segment) != record) segment.reset();  // Its id has been given to another.
  return segment;
}

void GateFile::write(const Descriptor& file, const Segment& segment) const {
  const std::string record = record_of(segment);
  if (ftruncate(*file, 0) != 0 || pwrite(*file, record.data(), record.size(), 0) != std::ssize(record))
    throw InputError({path()}, "cannot be written: " + error_text(errno));
}

std::optional<Segment> GateFile::find_or_make() const {
  const Descriptor file = folder_.open(name_);
  if (auto found = segment_in(file)) return found;
  if (!try_lock(file)) return std::nullopt;
  if (auto found = segment_in(file)) return found;
  Segment made = Segment::make(size_, folder_.group());
  std::random_device source;
  token_of(made) = std::uniform_int_distribution<std::uint64_t>()(source);
  write(file, made);
  return made;
}

void GateFile::keep(const Segment& segment) {
  try {
    const Descriptor file = folder_.open(name_);
    futimens(*file, nullptr);
    if (record_in(file) != record_of(segment)) {
      if (!try_lock(file) || record_in(file) == record_of(segment)) return;
      if (segment_in(file)) throw InputError({path()}, "was lost, and later processes have begun another");
      write(file, segment);
      log_warning(printable(path().string()) + " was removed or damaged, and has been made again");
    }
    has_warned_ = false;
  } catch (const InputError& error) {
    if (!std::exchange(has_warned_, true))
      log_warning(
          fmt::format("{}. Processes that start now are not ordered against this one.", error.what()));
  }
}

}  // namespace echelon::plugin
