#pragma once

#include "nccl-plugin/host/segment.h"
#include "nccl-plugin/host/shared_folder.h"

namespace echelon::plugin {

/// The file by which a host's processes find the memory that they share for one job and subject. It holds the
/// segment's id and a random number, which the segment repeats in its last bytes. It is never mapped, so
/// damage to it reaches only the processes that have yet to join.
class GateFile {
 public:
  /// `size` is a multiple of 8.
  GateFile(SharedFolder folder, const std::string& job, const std::string& subject, std::size_t size);

  std::filesystem::path path() const { return folder_.path() / name_; }
  /// Removes the files that no process has kept for a long time. Returns whether another IPC namespace keeps
  /// one for the same job and subject.
  bool tidy_the_folder() const;
  /// The segment that the file names, or else a new one. Absent while another process is writing the file.
  /// Throws InputError.
  std::optional<Segment> find_or_make() const;
  /// Marks the file as in use, and writes it again if it is gone or damaged. Warns of either.
  void keep(const Segment& segment);

 private:
  std::uint64_t& token_of(const Segment& segment) const;
  std::string record_of(const Segment& segment) const;
  std::optional<Segment> segment_in(const Descriptor& file) const;
  void write(const Descriptor& file, const Segment& segment) const;

  SharedFolder folder_;
  std::string prefix_;  // Of its name in every namespace.
  std::string name_;
  std::size_t size_;
  bool has_warned_ = false;
};

}  // namespace echelon::plugin
