#include "bench/driver/bootstrap.h"

#include <fmt/core.h>
#include <poll.h>

#include <thread>

#include "base/clock.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::driver {
namespace {

using plugin::bytes_of;
using plugin::Socket;

enum class Answer : std::uint8_t { admitted = 1, stranger, misfit };

constexpr std::uint64_t kLargestBlob = 1 << 28;
constexpr std::chrono::milliseconds kRetryInterval{2};

void await(const Socket& socket, short event, Seconds timeout) {
  pollfd entry{socket.descriptor(), event, 0};
  if (poll(&entry, 1, static_cast<int>(timeout.count() * 1000)) != 0) return;
  throw std::runtime_error(
      fmt::format("the rank at {} was silent for {}", socket.peer(), to_string(timeout)));
}

}  // namespace

std::uint64_t draw_number() {
  std::uint64_t number = 0;
  plugin::draw_token({reinterpret_cast<std::uint8_t*>(&number), sizeof number});
  return number;
}

Bootstrap::Bootstrap(Listener& listener, Arrival own, Seconds timeout)
    : rank_(0), ranks_(own.ranks), timeout_(timeout), sockets_(own.ranks) {
  int arrived = 1;
  int refused = 0;
  const auto answer_to = [&](const Arrival& theirs) {
    if (theirs.token != own.token) return Answer::stranger;
    const bool fits = theirs.ranks == ranks_ && theirs.rank > 0 && theirs.rank < ranks_ &&
                      sockets_[theirs.rank].descriptor() < 0;
    return fits ? Answer::admitted : Answer::misfit;
  };
  for (const Nanoseconds began = now(); arrived < ranks_; std::this_thread::sleep_for(kRetryInterval)) {
    listener.poll([&](Listener::Call& call) {
      const Answer answer = answer_to(call.greeting);
      call.socket.write_if_possible(static_cast<std::uint8_t>(answer));
      ++(answer == Answer::admitted ? arrived : refused);
      if (answer == Answer::admitted) sockets_[call.greeting.rank] = std::move(call.socket);
    });
    if (arrived < ranks_ && now() - began > timeout) {
      throw std::runtime_error(
          fmt::format("only {} of {} ranks arrived within {}, and {} other calls were turned away", arrived,
                      ranks_, to_string(timeout), refused));
    }
  }
}

Bootstrap::Bootstrap(const plugin::Address& root, Arrival own, Seconds timeout)
    : rank_(own.rank), ranks_(own.ranks), timeout_(timeout), sockets_(1) {
  Answer answer{};
  for (const Nanoseconds began = now();; std::this_thread::sleep_for(50 * kRetryInterval)) {
    try {
      sockets_[0] = Socket::connect(root);
      write(sockets_[0], bytes_of(own));
      read(sockets_[0], bytes_of(answer));
      break;
    } catch (const plugin::Failure& failure) {
      if (now() - began > timeout) {
        throw std::runtime_error(fmt::format(
            "cannot reach rank 0: {}. If it listens elsewhere, give all ranks its address with --master",
            failure.what()));
      }
    }
  }
  if (answer == Answer::admitted) return;
  if (answer == Answer::misfit) {
    throw std::runtime_error(fmt::format("the run at {} has no place for a rank {} of {}; check the launcher",
                                         root.to_string(), rank_, ranks_));
  }
  throw std::runtime_error(
      fmt::format("{} belongs to another run. Choose another port with --master, or if it is this run, give "
                  "all ranks the same ECHELON_BENCH_TOKEN",
                  root.to_string()));
}

std::uint64_t Bootstrap::draw_together() { return all_gather<std::uint64_t>({draw_number()}).at(0).at(0); }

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
