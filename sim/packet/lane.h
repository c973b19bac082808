#pragma once

#include "scheduler/paths/path_set.h"
#include "sim/packet/nics.h"

namespace echelon::sim {

/// One connection's queue pairs in one traffic class. With the plugin's paths, its own PathSet says which
/// exist and which takes each chunk. Opening and replacing them is modelled on the verbs transport.
class Lane final : private EventHandler, private QueuePair::Owner {
 public:
  class Owner {
   public:
    virtual void on_arrived(std::uint64_t message, std::uint32_t bytes) = 0;
    /// A poll would find something.
    virtual void on_completion() = 0;

   protected:
    ~Owner() = default;
  };

  /// A queue pair for each of `hashes`. `paths` is null for NCCL's own transport.
  Lane(Nics& nics, QueuePair::Ends ends, std::span<const std::uint64_t> hashes, NicPaths* paths,
       Owner& owner);

  /// These two are as in the plugin's SendWire.
  std::uint32_t room();
  void post(std::uint64_t message, std::uint32_t message_bytes, std::uint32_t bytes, bool is_last,
            std::uint64_t behind);
  /// How many more of its chunks are done, oldest first.
  std::size_t poll();
  /// Whether the chooser is timing chunks, and so sees every poll.
  bool is_timing() const { return is_spreading_ && !chunks_.empty(); }
  Picoseconds delay_back() const { return paths_[0].pair->delay_back(); }

 private:
  enum Event { kTend, kOpened, kReplaced };

  struct Chunk {
    std::uint64_t message;
    std::uint32_t bytes;
    std::uint8_t path;
    bool is_measured;
    bool is_spread;
    bool has_arrived = false;
    bool is_acknowledged = false;
    bool is_done = false;
  };

  struct Path {
    QueuePair* pair = nullptr;
    int in_flight = 0;
    Picoseconds heard_at = 0;
    int fruitless_replacements = 0;
    bool is_changing = false;
  };

  void on_arrived(std::uint64_t write) override;
  void on_acknowledged(std::uint64_t write) override;
  void on_event(int kind, std::uint64_t value) override;
  Chunk& chunk_at(std::uint64_t write) { return chunks_[write - first_chunk_]; }
  void tend();
  void tend_later();
  bool open(std::size_t path);
  void send_again(std::size_t path);

  Nics& nics_;
  QueuePair::Ends ends_;
  Owner& owner_;
  std::unique_ptr<PathSet> set_;
  bool measures_ = false;
  std::vector<Path> paths_;
  const std::size_t lasting_;
  std::size_t next_path_ = 0;
  bool is_spreading_ = false;  // It changes only between messages.
  bool is_in_a_message_ = false;
  bool will_be_tended_ = false;
  boost::container::deque<Chunk> chunks_;
  std::uint64_t first_chunk_ = 0;
  std::vector<std::uint64_t> completions_;
};

}  // namespace echelon::sim
