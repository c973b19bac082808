#pragma once

#include <deque>
#include <functional>

#include "workload/job/data_parallel.h"

namespace echelon {

/// Lays out one pass of one stage: its computation, and the traffic inside and between its layers. The pass
/// is first listed as steps, so that two passes can be written in turns.
class PassWriter {
 public:
  PassWriter(StageWriter& stage, DataParallel& replicas, const PipelineSchedule::Pass& pass, bool repeats);

  Row input;
  std::function<void(const std::string& name)> send_output;

  /// Writes as far as the next exchange among experts, or to the end. False if nothing was left.
  bool write_a_turn();

 private:
  using Work = PipelineSchedule::Pass::Work;
  struct Step {
    std::function<void()> write;
    bool ends_a_turn = false;
  };

  void list_steps();
  void add_layer(const std::string& name, double share, Seconds time, bool experts);
  void add_layers(const std::string& name, double share, Seconds time);
  void add_block(const std::string& name, Seconds time, bool experts);
  void add_scores(const std::string& name, Seconds time, bool backward);
  void add_exchange_of_tokens(const std::string& name);

  bool exchanges() const { return pass_.work != Work::weights; }
  /// The forward pass's exchanges are repeated with it.
  bool recomputes() const { return pass_.work == Work::backward && job_.recompute == Recompute::full; }
  bool has_experts(double share) const;
  double layers_in(double share) const { return share * weight_ * job_.layers / job_.pipeline.pieces(); }
  Seconds own_part(Seconds forward, Seconds backward) const;
  Transfer tensor_exchange(TransferKind kind, double count) const;

  StageWriter& stage_;
  DataParallel& replicas_;
  const Training& job_;
  PipelineSchedule::Pass pass_;
  bool repeats_;
  double weight_;
  std::optional<std::deque<Step>> steps_;
};

/// Writes one pass, or a forward and a backward one, of which each computes while the other waits for
/// experts.
void write_together(StageWriter& stage, std::deque<PassWriter>& passes);

}  // namespace echelon
