#pragma once

#include "workload/job/stage_writer.h"

namespace echelon {

/// The traffic that keeps one stage's replicas alike: gradients out, and parameters back.
class DataParallel {
 public:
  explicit DataParallel(StageWriter& stage);

  /// Where in a chunk's backward pass its buckets are full, as ascending shares of it that end with 1.
  std::vector<double> bucket_ends() const;
  /// Starts reducing the buckets of a chunk that fill after share `from` of its pass, up to share `to`.
  void reduce(const std::string& pass, double from, double to);
  /// FSDP: starts gathering a layer's parameters while the layer before runs, and waits for them.
  void gather_layer(const std::string& layer, const std::string& flow);
  /// The optimizer's step, with what comes before and after it.
  void finish();

  /// At least the buckets of one chunk.
  static double bucket_bound(const Training& job);

 private:
  /// Parameters that the same replicas hold: the dense ones, or the experts'.
  struct Parameters {
    StageWriter::Groups groups;
    Bytes size;
    std::vector<Bytes> buckets;  // Of one chunk.
    Row last_reduction;
  };

  void push_to_servers(const std::string& name, Bytes size);
  void pull_from_servers();

  struct Push {
    std::string name;
    Bytes share;
    std::vector<Row> to_server;
  };

  StageWriter& stage_;
  const Training& job_;
  std::vector<Parameters> parameters_;
  std::vector<Push> pushes_;
  StageWriter::Frontier before_last_layer_;
};

}  // namespace echelon
