#pragma once

#include <cstddef>
#include <cstdint>

#include "base/descriptor.h"

namespace echelon::plugin {

/// Zeroed memory that the user's other processes can map, through /proc. It is no file of /dev/shm, so it
/// takes nothing from a container's allowance and ends with its process. Its address never changes and is
/// always safe to use. One thread at a time may call these.
class PublicMemory {
 public:
  /// What another process needs beside our id. It differs each time; 0 stands for none.
  using Ticket = std::uint32_t;

  /// `name` must change with the layout. The memory starts private.
  PublicMemory(const char* name, std::size_t size);
  PublicMemory(const PublicMemory&) = delete;
  PublicMemory& operator=(const PublicMemory&) = delete;
  ~PublicMemory();

  void* data() const { return data_; }

  /// Starts again from zeros. Returns 0, and stays private, if the system cannot share it.
  Ticket publish();
  /// Takes another process's in place of ours. False if that cannot be done.
  bool view(int process, Ticket ticket);
  /// Gives the memory back, and reads as zeros.
  void clear();

 private:
  bool map(const Descriptor& file);

  const char* name_;
  std::size_t size_;
  void* data_;
  Descriptor file_;
  std::uint16_t publications_ = 0;
};

}  // namespace echelon::plugin
