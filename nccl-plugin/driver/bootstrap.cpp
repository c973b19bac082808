#include "nccl-plugin/driver/bootstrap.h"

#include <fmt/core.h>
#include <poll.h>

#include <list>
#include <thread>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::driver {
namespace {

using plugin::bytes_of;
using plugin::now;
using plugin::Socket;

struct Arrival {
  std::uint64_t magic = 0x68636e6562686365;
  std::int32_t rank = 0;
  std::int32_t ranks = 0;
};

constexpr std::uint64_t kLargestBlob = 1 << 28;
constexpr std::chrono::milliseconds kRetryInterval{2};

void await(const Socket& socket, short event, Seconds timeout) {
  pollfd entry{socket.descriptor(), event, 0};
  if (poll(&entry, 1, static_cast<int>(timeout.count() * 1000)) != 0) return;
  throw std::runtime_error(
      fmt::format("the rank at {} was silent for {}", socket.peer(), to_string(timeout)));
}

}  // namespace

Bootstrap::Bootstrap(const Socket& listener, int ranks, Seconds timeout)
    : rank_(0), ranks_(ranks), timeout_(timeout), sockets_(ranks) {
  struct Caller {
    Socket socket;
    Arrival arrival;
    std::size_t read = 0;
  };
  std::list<Caller> callers;
  int arrived = 1;
  const auto finished_with = [&](Caller& caller) {
    try {
      if (!caller.socket.read_rest(bytes_of(caller.arrival), caller.read)) return false;
    } catch (const plugin::Failure&) {
      return true;
    }
    const auto [magic, rank, count] = caller.arrival;
    if (magic != Arrival().magic) return true;
    if (count != ranks || rank < 1 || rank >= ranks || sockets_[rank].descriptor() >= 0) {
      throw std::runtime_error(fmt::format("{} calls itself rank {} of {}, which does not fit this run of {}",
                                           caller.socket.peer(), rank, count, ranks));
    }
    sockets_[rank] = std::move(caller.socket);
    ++arrived;
    return true;
  };
  for (const Nanoseconds began = now(); arrived < ranks; std::this_thread::sleep_for(kRetryInterval)) {
    while (auto socket = listener.accept()) callers.push_back({std::move(*socket)});
    callers.remove_if(finished_with);
    if (arrived < ranks && now() - began > timeout) {
      throw std::runtime_error(
          fmt::format("only {} of {} ranks arrived within {}", arrived, ranks, to_string(timeout)));
    }
  }
}

Bootstrap::Bootstrap(const plugin::Address& root, int rank, int ranks, Seconds timeout)
    : rank_(rank), ranks_(ranks), timeout_(timeout), sockets_(1) {
  Arrival arrival{.rank = rank, .ranks = ranks};
  for (const Nanoseconds began = now();; std::this_thread::sleep_for(50 * kRetryInterval)) {
    try {
      sockets_[0] = Socket::connect(root);
      write(sockets_[0], bytes_of(arrival));
      return;
    } catch (const plugin::Failure& failure) {
      if (now() - began > timeout)
        throw std::runtime_error(fmt::format("cannot reach rank 0: {}", failure.what()));
    }
  }
}

void Bootstrap::write(const Socket& socket, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; !socket.write_rest(bytes, done);) await(socket, POLLOUT, timeout_);
}

void Bootstrap::read(Socket& socket, std::span<std::byte> bytes) const {
  for (std::size_t done = 0; !socket.read_rest(bytes, done);) await(socket, POLLIN, timeout_);
}

void Bootstrap::write_blob(const Socket& socket, const Blob& blob) const {
  std::uint64_t size = blob.size();
  write(socket, bytes_of(size));
  write(socket, blob);
}

Bootstrap::Blob Bootstrap::read_blob(Socket& socket) const {
  std::uint64_t size = 0;
  read(socket, bytes_of(size));
  if (size > kLargestBlob) throw std::runtime_error(socket.peer() + " is not a rank of this benchmark");
  Blob blob(size);
  read(socket, blob);
  return blob;
}

std::vector<Bootstrap::Blob> Bootstrap::exchange(Blob mine) {
  std::vector<Blob> all(ranks_);
  if (rank_ != 0) {
    write_blob(sockets_[0], mine);
    for (Blob& blob : all) blob = read_blob(sockets_[0]);
    return all;
  }
  all[0] = std::move(mine);
  for (int rank = 1; rank < ranks_; ++rank) all[rank] = read_blob(sockets_[rank]);
  for (int rank = 1; rank < ranks_; ++rank) {
    for (const Blob& blob : all) write_blob(sockets_[rank], blob);
  }
  return all;
}

}  // namespace echelon::driver
