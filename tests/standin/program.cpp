#include "tests/standin/program.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace echelon::standin {
namespace {

using Slice = Program::Slice;

std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

/// Cuts ring chunks into the slices that the proxy expects, empty ones included.
struct Slicer {
  Program& program;
  Fifo::Stride stride;
  std::size_t slot_bytes;
  std::size_t width;

  void add(Slice chunk) const {
    const std::size_t even =
        round_up(chunk.size, 16 * width * stride.slices_per_chunk) / stride.slices_per_chunk;
    const std::size_t longest = std::max(even, slot_bytes * stride.steps_per_slice / 32);
    for (int i = 0; i < stride.slices_per_chunk; ++i) {
      Slice& slice = program.slices.emplace_back(chunk);
      slice.size = std::min(longest, chunk.size);
      chunk.size -= slice.size;
      if (chunk.input != nullptr) chunk.input += slice.size;
      if (chunk.output != nullptr) chunk.output += slice.size;
    }
  }
};

/// One channel's part of a collective's buffers, in bytes.
struct Part {
  std::byte* input;
  std::byte* output;
  std::size_t whole;  // Over all channels. For gathers and scatters, one rank's share.
  std::size_t size;
  std::size_t chunk;
};

Part part_of(const Layout& layout, const void* work, std::size_t channel, std::size_t width,
             Protocol protocol) {
  const auto get = [&](const std::string& member) { return layout[member].read(work); };
  const std::size_t first = get("channelLo");
  const std::size_t last = get("channelHi");
  const std::size_t low = get("cbd.countLo") * width;
  constexpr std::array<std::size_t, 3> kGrains{16, 1920, 512};
  const std::size_t middle = get("cbd.countMid") * width;
  const std::size_t offset = channel == first ? 0 : low + (channel - first - 1) * middle;
  const std::string place = channel == first ? "Lo" : channel == last ? "Hi" : "Mid";
  return {layout["sendbuff"].pointer<std::byte>(work) + offset,
          layout["recvbuff"].pointer<std::byte>(work) + offset,
          low + (last > first ? last - first - 1 : 0) * middle + get("cbd.countHi") * width,
          get("cbd.count" + place) * width,
          get("cbd.chunkGrains" + place) * kGrains.at(static_cast<std::size_t>(protocol))};
}

void add_allreduce(const Slicer& slicer, const Part& part, int ranks, int position) {
  for (std::size_t base = 0; base < part.size; base += ranks * part.chunk) {
    const std::size_t left = part.size - base;
    const std::size_t chunk = std::min(part.chunk, round_up(left, 16 * ranks) / ranks);
    for (int hop = 1; hop < 2 * ranks; ++hop) {
      const std::size_t start = std::min((position + 2 * ranks - hop) % ranks * chunk, left);
      slicer.add({.receive = hop > 1,
                  .input = hop <= ranks ? part.input + base + start : nullptr,
                  .output = hop >= ranks ? part.output + base + start : nullptr,
                  .send = hop < 2 * ranks - 1,
                  .size = std::min(chunk, left - start)});
    }
  }
}

/// `ring` lists the ranks from this one onwards.
void add_gather_or_scatter(const Slicer& slicer, const Part& part, std::span<const int> ring, bool gather) {
  const std::size_t ranks = ring.size();
  for (std::size_t base = 0; base < part.size; base += part.chunk) {
    for (std::size_t hop = 0; hop < ranks; ++hop) {
      Slice slice{
          .receive = hop > 0, .send = hop + 1 < ranks, .size = std::min(part.chunk, part.size - base)};
      if (gather) {
        slice.input = hop == 0 ? part.input + base : nullptr;
        slice.output = part.output + base + ring[(ranks - hop) % ranks] * part.whole;
      } else {
        slice.input = part.input + base + ring[ranks - 1 - hop] * part.whole;
        slice.output = slice.send ? nullptr : part.output + base;
      }
      slicer.add(slice);
    }
  }
}

/// Every chunk of the part goes the way of `shape`, whose pointers are the part's or null.
void add_chunks(Program& program, const Part& part, Slice shape) {
  for (std::size_t base = 0; base < part.size; base += part.chunk) {
    Slice& slice = program.slices.emplace_back(shape);
    slice.size = std::min(part.chunk, part.size - base);
    if (slice.input != nullptr) slice.input += base;
    if (slice.output != nullptr) slice.output += base;
  }
}

/// A broadcast starts at its root, and a reduce ends there.
void add_chain(Program& program, const Part& part, std::span<const int> ring, int root, bool is_a_broadcast) {
  const bool is_first = (is_a_broadcast ? ring.front() : ring.back()) == root;
  const bool is_last = (is_a_broadcast ? ring[1] : ring.front()) == root;
  add_chunks(program, part,
             {.receive = !is_first,
              .input = is_first || !is_a_broadcast ? part.input : nullptr,
              .output = is_last || is_a_broadcast ? part.output : nullptr,
              .send = !is_last});
}

void add_floats(std::span<std::byte> sums, const std::byte* addend) {
  for (std::size_t i = 0; i < sums.size() / sizeof(float); ++i)
    reinterpret_cast<float*>(sums.data())[i] += reinterpret_cast<const float*>(addend)[i];
}

/// Chunk sizes travel as 8-bit floats with three bits of mantissa.
std::size_t decode_size(std::uint64_t code) { return code < 8 ? code : (8 + code % 8) << (code / 8 - 1); }

}  // namespace

bool Program::gather(const Slice& slice) {
  for (; gathered_ < from.size(); ++gathered_) {
    std::vector<std::byte>& into = gathered_ == 0 ? staged_ : addend_;
    into.resize(std::max(into.size(), slice.size));
    if (!from[gathered_].pop({into.data(), slice.size})) return false;
    if (gathered_ > 0) add_floats({staged_.data(), slice.size}, addend_.data());
  }
  gathered_ = 0;
  if (slice.input != nullptr) add_floats({staged_.data(), slice.size}, slice.input);
  return true;
}

bool Program::advance() {
  const Slice& slice = slices.front();
  if (slice.send && !std::ranges::all_of(to, &Fifo::has_room)) return false;
  if (slice.receive && !gather(slice)) return false;
  const std::span<const std::byte> result(slice.receive ? staged_.data() : slice.input, slice.size);
  if (slice.output != nullptr && slice.size > 0) std::memmove(slice.output, result.data(), slice.size);
  for (std::size_t index = 0; slice.send && index < to.size(); ++index) to[index].push(result);
  slices.pop_front();
  return true;
}

void* Channel::record() const {
  return abi.communicator["channels"].pointer<std::byte>(communicator) + index * abi.channel.size;
}

Fifo Channel::fifo(int peer, bool receiving, int connection, Fifo::Stride stride) const {
  void* ends = abi.channel["peers"].pointer<void*>(record())[peer];
  return {abi, communicator,
          abi.peer[receiving ? "recv" : "send"].address(ends) + connection * abi.connection.size, stride,
          receiving};
}

/// Sums go up while results come down. At the root the two are one program.
std::vector<Program> Channel::tree(Protocol protocol, const void* work) const {
  const Part part = part_of(abi.collective_work, work, index, sizeof(float), protocol);
  const int parent = static_cast<int>(abi.channel["tree.up"].read(record()));
  const Member& children = abi.channel["tree.down"];
  std::vector<Program> programs(parent < 0 ? 1 : 2);
  Program& up = programs.front();
  Program& down = programs.back();
  for (const int child :
       std::span(reinterpret_cast<int*>(children.address(record())), children.size() / sizeof(int))) {
    if (child < 0) break;
    up.from.push_back(fifo(child, true, 0, {protocol}));
    down.to.push_back(fifo(child, false, 0, {protocol}));
  }
  add_chunks(up, part, {!up.from.empty(), part.input, parent < 0 ? part.output : nullptr, true});
  if (parent < 0) return programs;
  up.to.push_back(fifo(parent, false, 0, {protocol}));
  down.from.push_back(fifo(parent, true, 0, {protocol}));
  add_chunks(down, part, {true, nullptr, part.output, true});
  return programs;
}

std::vector<Program> Channel::collective(DeviceAbi::Function function, const void* work) const {
  const auto [kind, protocol] = function;
  if (kind == Collective::tree_allreduce) return tree(protocol, work);
  const bool is_a_chain = kind == Collective::broadcast || kind == Collective::reduce;
  const int halves = protocol == Protocol::simple && !is_a_chain ? 2 : 1;
  const Fifo::Stride stride{protocol, halves, halves};
  const auto ring = [&](const char* member) { return static_cast<int>(abi.channel[member].read(record())); };
  std::vector<Program> programs(1);
  Program& program = programs[0];
  program.from.push_back(fifo(ring("ring.prev"), true, 0, stride));
  program.to.push_back(fifo(ring("ring.next"), false, 0, stride));

  const bool only_copies = kind == Collective::allgather || kind == Collective::broadcast;
  const std::size_t width = only_copies ? 1 : sizeof(float);
  const Slicer slicer{program, stride, program.to[0].slot_bytes(), width};
  const Part part = part_of(abi.collective_work, work, index, width, protocol);
  const std::span<const int> ranks(abi.channel["ring.userRanks"].pointer<int>(record()),
                                   abi.communicator["nRanks"].read(communicator));
  if (kind == Collective::allreduce) {
    add_allreduce(slicer, part, static_cast<int>(ranks.size()), ring("ring.index"));
  } else if (is_a_chain) {
    add_chain(program, part, ranks, static_cast<int>(abi.collective_work["root"].read(work)), only_copies);
  } else {
    add_gather_or_scatter(slicer, part, ranks, only_copies);
  }
  return programs;
}

std::vector<Program> Channel::pair(const void* work) const {
  const auto get = [&](const std::string& member) { return abi.pair_work[member].read(work); };
  const std::size_t channels = get("nP2pChannels");
  const std::size_t distance = (index - get("channelBase")) % channels;
  std::size_t part = distance;
  if (abi.version < 22800) {  // These releases deal the parts out in bit-reversed order.
    part = 0;
    for (std::size_t bit = 1; bit < channels; bit *= 2) part = 2 * part + ((distance & bit) != 0 ? 1 : 0);
  }

  std::vector<Program> programs;
  const bool local_copy = get("sendRank") == abi.communicator["rank"].read(communicator);
  for (const std::string side : {"send", "recv"}) {
    const bool receiving = side == "recv";
    const std::size_t parts = get(receiving ? "nRecvChannels" : "nSendChannels");
    if (part >= parts || (local_copy && receiving)) continue;
    const std::size_t whole = get(side + "Bytes");
    const std::size_t share = round_up((whole + parts - 1) / parts, 4096);
    const std::size_t end = std::min((part + 1) * share, whole);
    std::size_t offset = std::min(part * share, whole);
    auto* data = abi.pair_work[side + "Addr"].pointer<std::byte>(work);

    Program& program = programs.emplace_back();
    if (local_copy) {
      program.slices.push_back({.input = data + offset,
                                .output = abi.pair_work["recvAddr"].pointer<std::byte>(work) + offset,
                                .size = end - offset});
      continue;
    }
    const Protocol protocol = get(side + "ProtoLL") != 0 ? Protocol::ll : Protocol::simple;
    (receiving ? program.from : program.to)
        .push_back(fifo(static_cast<int>(get(side + "Rank")), receiving, 1, {protocol}));
    do {
      const std::size_t size = std::min(decode_size(get(side + "ChunkSize_u32fp8")), end - offset);
      program.slices.push_back(receiving ? Slice{.receive = true, .output = data + offset, .size = size}
                                         : Slice{.input = data + offset, .send = true, .size = size});
      offset += size;
    } while (offset < end);
  }
  return programs;
}

}  // namespace echelon::standin
