#include "workload/job/pass_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace echelon {

PassWriter::PassWriter(StageWriter& stage, DataParallel& replicas, const PipelineSchedule::Pass& pass,
                       bool repeats)
    : stage_(stage),
      replicas_(replicas),
      job_(stage.job()),
      pass_(pass),
      repeats_(repeats),
      weight_(job_.weight_of(stage.stage())) {}

bool PassWriter::write_a_turn() {
  if (!steps_) list_steps();
  if (steps_->empty()) return false;
  stage_.mark_as_repeating(repeats_);
  for (bool goes_on = true; goes_on && !steps_->empty(); steps_->pop_front()) {
    steps_->front().write();
    goes_on = !steps_->front().ends_a_turn;
  }
  stage_.mark_as_repeating(false);
  return true;
}

void PassWriter::list_steps() {
  const PipelineSchedule& pipeline = job_.pipeline;
  const bool is_forward = pass_.work == Work::forward;
  std::string whole = (is_forward ? "fwd" : exchanges() ? "bwd" : "wgt") + std::to_string(pass_.micro_batch);
  if (pipeline.chunks > 1) whole += "c" + std::to_string(pass_.chunk);
  const Seconds time = own_part(job_.forward, job_.backward) * weight_ * job_.chunk_share();
  const bool is_last = pipeline.piece_of(stage_.stage(), pass_.chunk) + 1 == pipeline.pieces();
  const Seconds head = is_last ? own_part(job_.head_forward, job_.head_backward) : Seconds{0};
  const bool reduces = !is_forward && !pass_.defers_weights && replicas_.reduces_next(pass_.chunk);
  const bool gathers =
      job_.zero == 3 && job_.reshards ? exchanges() : is_forward && replicas_.gathers_next(pass_.chunk);

  const bool by_layer = job_.has_layer_traffic() && (exchanges() || job_.zero == 3);
  std::vector<double> ends =
      reduces || gathers ? replicas_.bucket_ends(pass_.chunk, is_forward) : std::vector{1.0};
  if (by_layer) {
    ends.resize(job_.layers_in_a_chunk(weight_));
    for (std::size_t layer = 0; layer < ends.size(); ++layer) ends[layer] = (layer + 1.0) / ends.size();
  }
  steps_.emplace().push_back({[this] { stage_.wait_for(input); }});
  for (std::size_t part = 0; part < ends.size(); ++part) {
    const DataParallel::Part span{pass_.chunk, part == 0 ? 0 : ends[part - 1], ends[part]};
    const std::string name = ends.size() == 1 ? whole : fmt::format("{}.{}", whole, part);
    const double share = span.to - span.from;
    const Seconds own = time * share + (part == (is_forward ? ends.size() - 1 : 0) ? head : Seconds{0});
    if (gathers) steps_->push_back({[=, this] { replicas_.gather(name, span); }});
    by_layer&& exchanges() ? add_layer(name, share, own, has_experts(span.from + share / 2))
                           : add_layers(name, share, own);
    if (reduces) steps_->push_back({[=, this] { replicas_.reduce(whole, span); }});
  }
  if (send_output) steps_->push_back({[=, this] { send_output(whole); }});
}

Seconds PassWriter::own_part(Seconds forward, Seconds backward) const {
  // The weights' gradients cost about one forward pass.
  const Seconds weights = std::min(forward, backward / 2);
  if (pass_.work != Work::backward) return pass_.work == Work::forward ? forward : weights;
  return pass_.defers_weights ? backward - weights : backward;
}

Transfer PassWriter::tensor_exchange(TransferKind kind, double count) const {
  return {
      .kind = kind,
      .size = scaled(job_.tensor_exchange, count * (job_.shards_share_a_host ? job_.exposed_in_a_host : 1)),
      .among_lanes = true};
}

/// For the layer at that share of the pass.
bool PassWriter::has_experts(double share) const {
  if (job_.dense_layers.empty()) return job_.expert_ranks() > 1;
  const PipelineSchedule& pipeline = job_.pipeline;
  double layer = layers_in(pass_.work == Work::forward ? share : 1 - share);
  for (int piece = 0; piece < pipeline.piece_of(stage_.stage(), pass_.chunk); ++piece)
    layer += job_.weight_of(pipeline.stage_of(piece, 0)) * job_.layers / pipeline.pieces();
  return job_.expert_ranks() > 1 && !std::ranges::binary_search(job_.dense_layers, static_cast<int>(layer));
}

/// Nothing else waits for these layers one by one, so their exchanges over NVLink become one task.
void PassWriter::add_layers(const std::string& name, double share, Seconds time) {
  std::optional<Transfer> exchange;
  if (job_.has_tensor_traffic() && exchanges()) {
    const double count = (recomputes() ? 4 : 2) * layers_in(share);
    exchange = tensor_exchange(TransferKind::allreduce, count);
    exchange->merged = std::max(1, static_cast<int>(std::lround(count)));
  }
  steps_->push_back({[=, this] {
    stage_.compute_between(name, time, {}, {"tp-" + name, exchange}, job_.overlap.tensor.value_or(false));
  }});
}

void PassWriter::add_layer(const std::string& name, double share, Seconds time, bool experts) {
  const double scores = job_.context_shards > 1 ? job_.scores_share : 0;
  const bool has_blocks = experts || !job_.shards_share_a_host;
  const auto add_forward = [&](const std::string& prefix, Seconds whole) {
    add_scores(prefix, whole * scores, false);
    if (!has_blocks) return;
    add_block(prefix + "a", whole * (job_.attention_share - scores), false);
    add_block(prefix + "m", whole * (1 - job_.attention_share), experts);
  };
  const Seconds again = recomputes() ? time / (pass_.defers_weights ? 2 : 3) : Seconds{0};
  if (pass_.work == Work::forward) add_forward(name, time);
  if (recomputes()) add_forward(name + "r", again);
  if (!has_blocks) add_layers(name, share, time * (1 - scores));
  if (pass_.work == Work::forward) return;
  time -= again;
  if (has_blocks) {
    add_block(name + "m", time * (1 - job_.attention_share), experts);
    add_block(name + "a", time * (job_.attention_share - scores), false);
  }
  add_scores(name, time * scores, true);
}

/// Context shards gather each other's keys and values, and backward they also return their gradients.
void PassWriter::add_scores(const std::string& name, Seconds time, bool backward) {
  if (job_.context_shards == 1) return;
  const StageWriter::Groups groups{"cp", job_.context_shards};
  StageWriter::Exchange gradients{"kv-gradients-" + name, std::nullopt, groups};
  if (backward) gradients.transfer = Transfer{TransferKind::reducescatter, job_.context_exchange};
  const StageWriter::Exchange keys{"kv-" + name, Transfer{TransferKind::allgather, job_.context_exchange},
                                   groups};
  steps_->push_back(
      {[=, this] { stage_.compute_between(name + "s", time, keys, gradients, job_.overlap.context); }});
}

void PassWriter::add_exchange_of_tokens(const std::string& name) {
  const Transfer tokens{
      .kind = TransferKind::alltoall, .size = job_.expert_exchange, .among_lanes = job_.whole_experts};
  steps_->push_back(
      {[=, this] {
         stage_.wait_for(stage_.collective(name, tokens, {"ep", job_.expert_shards}, stage_.frontier()));
       },
       true});
}

void PassWriter::add_block(const std::string& name, Seconds time, bool experts) {
  StageWriter::Exchange before{"sp-" + name};
  StageWriter::Exchange after{"tp-" + name};
  if (job_.has_tensor_traffic() && !(experts && job_.whole_experts)) {
    if (job_.sequence_parallel) before.transfer = tensor_exchange(TransferKind::allgather, 1);
    after.transfer =
        tensor_exchange(job_.sequence_parallel ? TransferKind::reducescatter : TransferKind::allreduce, 1);
  }
  if (experts) add_exchange_of_tokens("dispatch-" + name);
  steps_->push_back({[=, this] {
    stage_.compute_between(name, time, before, after, job_.overlap.tensor.value_or(false));
  }});
  if (experts) add_exchange_of_tokens("combine-" + name);
}

void write_together(StageWriter& stage, std::deque<PassWriter>& passes) {
  if (passes.size() == 1) {
    while (passes[0].write_a_turn()) continue;
    return;
  }
  // The backward pass opens with an exchange, which the forward pass's attention can hide.
  StageWriter::Frontier other = stage.frontier();
  for (bool goes_on = true; goes_on;) {
    goes_on = passes[1].write_a_turn();
    stage.switch_to(other);
    goes_on = passes[0].write_a_turn() || goes_on;
    stage.switch_to(other);
  }
  stage.wait_for(other);
}

}  // namespace echelon
