#include "tests/standin/kernel.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/standin/program.h"

namespace echelon::standin {
namespace {

/// One channel's chain of batches. A batch's sends and receives run side by side; its collectives in turn.
class Block {
 public:
  Block(const Channel& channel, const std::vector<std::byte>& arguments, std::size_t first_batch)
      : channel_(channel), abi_(channel.abi), arguments_(arguments.data()) {
    bool extends = false;
    for (std::size_t index = first_batch, jump = 1; jump != 0; index += jump) {
      const std::byte* batch = arguments_ + abi_.arguments.size + index * abi_.batch.size;
      add_batch(batch, extends);
      extends = abi_.batch["nextExtends"].read(batch) != 0;
      jump = abi_.batch["nextJump"].read(batch);
    }
  }

  bool finished() const { return running_.empty() && stages_.empty(); }

  bool advance() {
    if (running_.empty() && !stages_.empty()) {
      const Stage& stage = stages_.front();
      for (const void* work : stage.works) {
        for (Program& program :
             stage.function ? channel_.collective(*stage.function, work) : channel_.pair(work))
          running_.push_back(std::move(program));
      }
      counted_ = stage.works.size();
      for (const void* work : stage.works) is_profiled_ = is_profiled(stage, work) || is_profiled_;
      report("workStarted");
      stages_.pop_front();
    }
    bool moved = false;
    for (Program& program : running_) moved = (!program.slices.empty() && program.advance()) || moved;
    running_.remove_if([](const Program& program) { return program.slices.empty(); });
    if (running_.empty() && counted_ > 0) {
      report("workCompleted");
      counter() += std::exchange(counted_, 0);
      is_profiled_ = false;
    }
    return moved;
  }

 private:
  struct Stage {
    std::optional<DeviceAbi::Function> function;  // Absent for sends and receives.
    std::vector<const void*> works;
  };

  bool is_profiled(const Stage& stage, const void* work) const {
    const Layout& layout = stage.function ? abi_.collective_work : abi_.pair_work;
    return abi_.profile && layout["profilerEnabled"].read(work) != 0;
  }

  /// How many works the channel has finished.
  std::uint64_t& counter() const {
    static thread_local std::uint64_t absent;
    return abi_.profile
               ? *reinterpret_cast<std::uint64_t*>(abi_.channel["workCounter"].address(channel_.record()))
               : absent;
  }

  /// The proxy polls a ring of entries, each a work's number and a time, and makes KernelCh events of them.
  void report(const char* ring) const {
    if (!is_profiled_) return;
    const std::size_t entries = abi_.profile->size / (2 * sizeof(std::uint64_t));
    auto* own =
        abi_.communicator[ring].pointer<std::uint64_t>(channel_.communicator) + 2 * entries * channel_.index;
    for (std::uint64_t work = counter() + 1; work <= counter() + counted_; ++work) {
      own[2 * (work % entries) + 1] = std::chrono::steady_clock::now().time_since_epoch().count();
      std::atomic_ref(own[2 * (work % entries)]).store(work);
    }
  }

  const void* work_at(std::size_t offset) const {
    if (abi_.arguments["workStorageType"].read(arguments_) == 0) return arguments_ + offset;
    return abi_.arguments["workBuf"].pointer<std::byte>(arguments_) +
           (offset & abi_.arguments["workMask"].read(arguments_));
  }

  void add_batch(const std::byte* batch, bool extends) {
    const bool pairs = abi_.batch["workType"].read(batch) == 0;
    const auto function = abi_.functions.find(static_cast<int>(abi_.batch["funcId"].read(batch)));
    if (!pairs && function == abi_.functions.end()) {
      throw std::runtime_error(
          "the stand-in GPU runs only rings and trees, with float sums; set NCCL_ALGO=Ring,Tree");
    }
    if (pairs && !extends) stages_.emplace_back();
    const std::size_t size = (pairs ? abi_.pair_work : abi_.collective_work).size;
    const std::uint64_t present = abi_.batch["offsetBitset"].read(batch);
    for (std::size_t i = 0; i < 64; ++i) {
      if ((present >> i & 1) == 0) continue;
      if (!pairs) stages_.push_back({function->second});
      stages_.back().works.push_back(work_at(abi_.batch["offsetBase"].read(batch) + i * size));
    }
  }

  Channel channel_;
  const DeviceAbi& abi_;
  const std::byte* arguments_;
  std::deque<Stage> stages_;
  std::list<Program> running_;
  std::size_t counted_ = 0;  // Works in the running stage.
  bool is_profiled_ = false;
};

}  // namespace

void run_kernel(const DeviceAbi& abi, const std::vector<std::byte>& arguments) {
  void* communicator = abi.arguments["comm"].pointer<void>(arguments.data());
  const std::uint64_t channels = abi.arguments["channelMask"].read(arguments.data());
  std::list<Block> blocks;
  for (int channel = 0; channel < 64; ++channel) {
    if ((channels >> channel & 1) != 0)
      blocks.emplace_back(Channel{abi, communicator, channel}, arguments, blocks.size());
  }

  // The proxy threads spin, so this one sleeps, for longer the longer nothing happens.
  constexpr std::chrono::microseconds kShortestNap{20};
  constexpr std::chrono::microseconds kLongestNap{1000};
  const std::atomic_ref aborted(*abi.communicator["abortFlag"].pointer<std::uint32_t>(communicator));
  for (auto nap = kShortestNap; !blocks.empty() && aborted == 0;) {
    bool moved = false;
    for (Block& block : blocks) moved = block.advance() || moved;
    blocks.remove_if([](const Block& block) { return block.finished(); });
    if (!moved) std::this_thread::sleep_for(nap);
    nap = moved ? kShortestNap : std::min(2 * nap, kLongestNap);
  }
}

}  // namespace echelon::standin
