#pragma once

#include <array>
#include <memory>
#include <string>

#include "tests/standin/device_abi.h"
#include "tests/standin/stream.h"

namespace echelon::standin {

/// A released libnccl.so.2 whose CUDA calls lead to the stand-in GPU. One a process, x86-64 only.
class Nccl {
 public:
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  using Comm = void*;
  static constexpr int kFloat = 7;
  static constexpr int kSum = 0;
  static constexpr int kInProgress = 7;

  explicit Nccl(const std::string& path);

  /// Throws with NCCL's own description unless `result` is success.
  void check(int result) const;

  int version = 0;
  int (*get_unique_id)(UniqueId*);
  int (*init_rank)(Comm*, int ranks, UniqueId, int rank);
  int (*split)(Comm, int colour, int key, Comm*, void* config);
  int (*destroy)(Comm);
  int (*abort)(Comm);
  int (*async_error)(Comm, int*);
  int (*group_start)();
  int (*group_end)();
  int (*all_reduce)(const void*, void*, std::size_t count, int type, int operation, Comm, Stream*);
  int (*reduce_scatter)(const void*, void*, std::size_t share, int type, int operation, Comm, Stream*);
  int (*all_gather)(const void*, void*, std::size_t share, int type, Comm, Stream*);
  int (*broadcast)(const void*, void*, std::size_t count, int type, int root, Comm, Stream*);
  int (*reduce)(const void*, void*, std::size_t count, int type, int operation, int root, Comm, Stream*);
  int (*send)(const void*, std::size_t count, int type, int peer, Comm, Stream*);
  int (*receive)(void*, std::size_t count, int type, int peer, Comm, Stream*);

 private:
  const char* (*error_string_)(int);
  std::unique_ptr<DeviceAbi> abi_;
};

}  // namespace echelon::standin
