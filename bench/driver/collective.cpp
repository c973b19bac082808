#include "bench/driver/collective.h"

#include <algorithm>
#include <cstring>

namespace echelon::driver {
namespace {

constexpr std::size_t kLargestMessage = 512 * 1024;

/// Calls `visit(offset, length)` for each message of a range. An empty range still has one.
template <typename Visit>
void for_each_message(std::size_t size, Visit visit) {
  std::size_t offset = 0;
  do {
    visit(offset, std::min(kLargestMessage, size - offset));
    offset += kLargestMessage;
  } while (offset < size);
}

}  // namespace

Workspace::Workspace(Elements elements, Bytes largest, int rank, int ranks)
    : elements_(std::move(elements)),
      capacity_((largest.count / 64 + 1) * 64),
      rank_(rank),
      ranks_(ranks),
      memory_(3 * capacity_) {}

std::byte* Workspace::input(const Call& call) {
  return memory_.data() +
         (call.in_place && call.kind == TransferKind::allgather ? rank_ * share_bytes(call) : 0);
}

std::byte* Workspace::output(const Call& call) {
  if (!call.in_place) return memory_.data() + capacity_;
  return memory_.data() + (call.kind == TransferKind::reducescatter ? rank_ * share_bytes(call) : 0);
}

Schedule Workspace::schedule(const Call& call) {
  Schedule schedule;
  if (call.kind == TransferKind::send || call.kind == TransferKind::alltoall) {
    add_direct(call, schedule);
  } else if (ranks_ == 1) {
    std::memmove(output(call), input(call), call.count * elements_.width);
  } else if (is_rooted(call.kind)) {
    add_chain(call, schedule);
  } else if (call.variant == Call::Variant::hypercube) {
    add_hypercube(call, schedule);
  } else {
    add_ring(call, schedule);
  }
  return schedule;
}

// At each step a rank passes on the segment that it received at the step before. The reducing
// steps leave segment r complete on rank r, which is where the gathering steps start.
void Workspace::add_ring(const Call& call, Schedule& schedule) {
  const int reducing_steps = call.kind == TransferKind::allgather ? 0 : ranks_ - 1;
  const int steps = reducing_steps + (call.kind == TransferKind::reducescatter ? 0 : ranks_ - 1);
  const int next = (rank_ + 1) % ranks_;
  const int previous = (rank_ + ranks_ - 1) % ranks_;
  const auto begin = [&](int segment) { return call.count * segment / ranks_ * elements_.width; };
  const auto size = [&](int segment) { return begin(segment + 1) - begin(segment); };

  int segment = reducing_steps > 0 ? previous : rank_;
  std::byte* first = reducing_steps > 0 ? input(call) + begin(segment) : input(call);
  if (reducing_steps == 0) std::memmove(output(call) + begin(rank_), input(call), size(rank_));
  for_each_message(size(segment), [&](std::size_t offset, std::size_t length) {
    schedule.sends.push_back({next, {first + offset, length}, 0});
  });
  for (int step = 1; step <= steps; ++step) {
    segment = (segment + ranks_ - 1) % ranks_;
    for_each_message(size(segment), [&](std::size_t offset, std::size_t length) {
      const std::size_t at = begin(segment) + offset;
      std::byte* result = step < reducing_steps                      ? scratch() + at
                          : call.kind == TransferKind::reducescatter ? output(call) + offset
                                                                     : output(call) + at;
      if (step <= reducing_steps) {
        schedule.receives.push_back({previous, {scratch() + at, length}, input(call) + at, result});
      } else {
        schedule.receives.push_back({previous, {result, length}});
      }
      if (step < steps) schedule.sends.push_back({next, {result, length}, schedule.receives.size()});
    });
  }
}

// A broadcast's chain begins at the root, and a reduce's ends there.
void Workspace::add_chain(const Call& call, Schedule& schedule) {
  const bool reduces = call.kind == TransferKind::reduce;
  const int place = (rank_ + 2 * ranks_ - call.root - (reduces ? 1 : 0)) % ranks_;
  const int previous = (rank_ + ranks_ - 1) % ranks_;
  const bool is_last = place + 1 == ranks_;
  const std::size_t whole = call.count * elements_.width;
  if (place == 0 && !reduces) std::memmove(output(call), input(call), whole);
  std::byte* result = place == 0 ? input(call) : reduces && !is_last ? scratch() : output(call);
  for_each_message(whole, [&](std::size_t at, std::size_t length) {
    if (place > 0 && reduces)
      schedule.receives.push_back({previous, {scratch() + at, length}, input(call) + at, result + at});
    if (place > 0 && !reduces) schedule.receives.push_back({previous, {result + at, length}});
    if (!is_last)
      schedule.sends.push_back({(rank_ + 1) % ranks_, {result + at, length}, schedule.receives.size()});
  });
}

// At each step, two ranks exchange all that they have so far.
void Workspace::add_hypercube(const Call& call, Schedule& schedule) {
  const std::size_t share = share_bytes(call);
  std::memmove(output(call) + rank_ * share, input(call), share);
  for (int held = 1; held < ranks_; held *= 2) {
    const int peer = rank_ ^ held;
    const std::size_t earlier = schedule.receives.size();
    const auto part_of = [&](int rank) { return output(call) + (rank & -held) * share; };
    for_each_message(held * share, [&](std::size_t at, std::size_t length) {
      schedule.sends.push_back({peer, {part_of(rank_) + at, length}, earlier});
      schedule.receives.push_back({peer, {part_of(peer) + at, length}});
    });
  }
}

void Workspace::add_direct(const Call& call, Schedule& schedule) {
  const std::size_t whole = call.count * elements_.width;
  std::byte* source = input(call);
  if (call.in_place) source = static_cast<std::byte*>(std::memcpy(scratch(), source, whole));
  const auto exchange = [&](std::optional<int> to, std::optional<int> from, std::size_t stride,
                            std::size_t size) {
    if (to == rank_) {
      std::memcpy(output(call) + rank_ * stride, source + rank_ * stride, size);
      return;
    }
    for_each_message(size, [&](std::size_t offset, std::size_t length) {
      if (to) schedule.sends.push_back({*to, {source + *to * stride + offset, length}, 0});
      if (from) schedule.receives.push_back({*from, {output(call) + *from * stride + offset, length}});
    });
  };
  if (call.kind == TransferKind::send) return exchange(call.send_to, call.receive_from, 0, whole);
  for (int shift = 0; shift < ranks_; ++shift) {
    const int to = (rank_ + shift) % ranks_;
    const int from = (rank_ + ranks_ - shift) % ranks_;
    exchange(call.passes(rank_, to) ? std::optional(to) : std::nullopt,
             call.passes(from, rank_) ? std::optional(from) : std::nullopt, share_bytes(call),
             share_bytes(call));
  }
}

void Workspace::fill(const Call& call, std::uint32_t salt) {
  std::memset(memory_.data() + (call.in_place ? 0 : capacity_), 0xff, call.count * elements_.width);
  elements_.fill(input(call), call.kind == TransferKind::allgather ? call.count / ranks_ : call.count,
                 {rank_, 1, 0, salt});
}

std::size_t Workspace::count_wrong(const Call& call, std::uint32_t salt) {
  const std::size_t share = call.count / ranks_;
  switch (call.kind) {
    case TransferKind::send:
      return call.receive_from
                 ? elements_.count_wrong(output(call), call.count, {*call.receive_from, 1, 0, salt})
                 : 0;
    case TransferKind::allreduce:
      return elements_.count_wrong(output(call), call.count, {0, ranks_, 0, salt});
    case TransferKind::broadcast:
      return elements_.count_wrong(output(call), call.count, {call.root, 1, 0, salt});
    case TransferKind::reduce:
      return rank_ == call.root ? elements_.count_wrong(output(call), call.count, {0, ranks_, 0, salt}) : 0;
    case TransferKind::reducescatter:
      return elements_.count_wrong(output(call), share, {0, ranks_, rank_ * share, salt});
    default:
      std::size_t wrong = 0;
      const std::size_t offset = call.kind == TransferKind::alltoall ? rank_ * share : 0;
      for (int from = 0; from < ranks_; ++from) {
        if (!call.passes(from, rank_)) continue;
        wrong +=
            elements_.count_wrong(output(call) + from * share_bytes(call), share, {from, 1, offset, salt});
      }
      return wrong;
  }
}

}  // namespace echelon::driver
