#pragma once

#include "workload/job/stage_writer.h"

namespace echelon {

/// The traffic that keeps one stage's replicas alike: gradients out, and parameters back.
class DataParallel {
 public:
  /// A part of a chunk's pass, from one share of it to another.
  struct Part {
    int chunk = 0;
    double from = 0;
    double to = 1;
  };

  explicit DataParallel(StageWriter& stage);

  /// Ask once for each pass that forms a chunk's gradients, in their order: whether it reduces them.
  bool reduces_next(int chunk);
  /// Likewise for each forward pass: whether it gathers what the optimizer updated.
  bool gathers_next(int chunk);
  /// Where in a chunk's pass its buckets end, as ascending shares of it that end with 1.
  std::vector<double> bucket_ends(int chunk, bool forward) const;

  /// Reduces the buckets that fill in this part of a backward pass.
  void reduce(const std::string& pass, const Part& part);
  /// Starts gathering the parameters for this part while the part before runs, and waits for them.
  void gather(const std::string& name, const Part& part);
  /// The next step waits for every reduction.
  void finish_reductions();
  /// The optimizer's step, with what follows it.
  void update();
  /// Those that one rank's optimizer reads.
  Bytes updated_gradients() const;

  /// At least the buckets of one chunk.
  static double bucket_bound(const Training& job);

 private:
  struct Bucket {
    Bytes size;
    double end;  // As a share of the backward pass.
  };

  /// Parameters that the same replicas hold: the dense ones, or the experts'.
  struct Parameters {
    StageWriter::Groups groups;
    Bytes size;
    std::vector<std::vector<Bucket>> buckets;  // By chunk.
    Row last_reduction;
  };

  struct Reduction {
    std::string name;
    Parameters* parameters;
    Bytes size;
    StageWriter::Frontier after;
  };

  struct Push {
    std::string name;
    Bytes share;
    std::vector<Row> to_server;
  };

  std::vector<Bucket> buckets_of(Bytes size, int chunk) const;
  void start_reductions();
  void push_to_servers(const Reduction& reduction);
  void pull_from_servers();

  StageWriter& stage_;
  const Training& job_;
  std::vector<Parameters> parameters_;
  std::vector<Reduction> waiting_;
  std::vector<Push> pushes_;
  std::vector<int> backward_passes_;  // By chunk, so far.
  std::vector<bool> has_gathered_;
  StageWriter::Frontier before_last_gather_;
};

}  // namespace echelon
