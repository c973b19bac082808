#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <optional>

namespace echelon::plugin {

/// Zeroed System V shared memory, which ends when the last process detaches or dies. Unlike a mapped file it
/// cannot be shortened or taken away, so no access to it raises SIGBUS. Ids hold within one IPC namespace.
class Segment {
 public:
  /// For this user alone, or for `group` too. Throws InputError.
  static Segment make(std::size_t size, std::optional<gid_t> group = {});
  /// Absent unless there is one of that id and size which this user may write.
  static std::optional<Segment> attach(int id, std::size_t size);
  static bool exists(int id);

  int id() const { return id_; }
  void* data() const { return data_.get(); }

 private:
  struct Detach {
    void operator()(void* data) const;
  };

  Segment(int id, void* data) : id_(id), data_(data) {}

  int id_;
  std::unique_ptr<void, Detach> data_;
};

}  // namespace echelon::plugin
