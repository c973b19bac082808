#include "workload/job/multigrid.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "workload/job/data_parallel.h"

namespace echelon {
namespace {

constexpr Bytes kScalar{8};

/// Point p is the state after p layers. Level l keeps every c^l-th point; those that the next level
/// keeps too are its C-points, and the others its F-points. A step computes a point from the one before.
class MultigridBuilder {
 public:
  explicit MultigridBuilder(const Training& job) : job_(job), grid_(*job.multigrid) {
    for (int stage = 0; stage < job.stages(); ++stage)
      replicas_.emplace_back(stages_.emplace_back(job, stage, tasks_));
  }

  std::vector<Task> build() && {
    const int last = job_.stages() - 1;
    share_weights();
    solve(grid_.forward_iterations, job_.forward, job_.forward);
    if (last > 0) {
      stages_[0].wait_for(stages_[last].send("output", 0, job_.activation, "lp"));
      stages_[last].wait_for(stages_[0].send("loss-gradient", last, job_.activation, "lp"));
    }
    // Only the last sweep forms the weights' gradients, which cost about as much as the adjoint.
    backward_ = true;
    solve(grid_.backward_iterations, job_.backward / 2, job_.backward);
    for (DataParallel& replicas : replicas_) {
      replicas.reduce("gradients", {});
      replicas.finish_reductions();
      replicas.update();
    }
    return std::move(tasks_);
  }

 private:
  enum class Sweep {
    f,            // The F-points.
    fc,           // Then the C-points, or the residual there.
    every_point,  // Each from its neighbour's old value.
    serial
  };

  /// The points of a level that one rank computes, counted in that level's steps.
  struct Block {
    int stage;
    std::int64_t first;
    std::int64_t last;
  };

  std::vector<Block> blocks_of(int level) const {
    const auto stride = std::llround(std::pow(grid_.coarsening, level));
    const auto points_before = [&](std::int64_t rank) { return rank * job_.layers / job_.stages() / stride; };
    std::vector<Block> blocks;
    for (int rank = 0; rank < job_.stages(); ++rank) {
      const Block block{backward_ ? job_.stages() - 1 - rank : rank, points_before(rank) + 1,
                        points_before(rank + 1)};
      if (block.first <= block.last) blocks.push_back(block);
    }
    return blocks;
  }

  void share_weights() {
    const Bytes layer{job_.gradients.count * job_.stages() / job_.layers};
    std::vector<std::pair<int, Row>> arrivals;
    for (int level = 0; level < grid_.levels; ++level) {
      const std::vector<Block> blocks = blocks_of(level);
      for (std::size_t i = 1; i < blocks.size(); ++i) {
        arrivals.emplace_back(blocks[i].stage,
                              stages_[blocks[i - 1].stage].send(fmt::format("weights{}", level),
                                                                blocks[i].stage, layer, "lp", "weights"));
      }
    }
    for (const auto& [stage, row] : arrivals) stages_[stage].wait_for(row);
    reduce_scalar("barrier");
  }

  void reduce_scalar(const std::string& name) {
    if (job_.stages() == 1) return;
    Row row;
    for (int replica = 0; replica < job_.replicas; ++replica) {
      Task task{.id = fmt::format("{}@lp{}", name, replica),
                .transfer = Transfer{TransferKind::allreduce, kScalar, fmt::format("lp{}", replica)}};
      for (const StageWriter& stage : stages_) {
        task.ranks.push_back(job_.rank_of(stage.stage(), replica));
        task.after.insert(task.after.end(), stage.frontier()[replica].begin(),
                          stage.frontier()[replica].end());
      }
      row.push_back(stages_[0].add(std::move(task)));
    }
    for (StageWriter& stage : stages_) stage.wait_for(row);
  }

  /// The times are those of one rank's layers.
  void solve(int iterations, Seconds time, Seconds last_sweep_time) {
    const int coarsest = grid_.levels - 1;
    step_ = time * job_.stages() / job_.layers;
    for (int iteration = 0; coarsest > 0 && iteration < iterations; ++iteration) {
      for (int level = 0; level < coarsest && (iteration > 0 || !grid_.skip_first_descent); ++level) {
        if (level == 0 ? grid_.fine_fcf : grid_.coarse_fcf) sweep(level, Sweep::fc);
        sweep(level, Sweep::fc);
        sweep(level + 1, Sweep::every_point);
        if (level == 0) reduce_scalar(fmt::format("residual{}", sweeps_));
      }
      sweep(coarsest, Sweep::serial);
      for (int level = coarsest - 1; level > 0; --level) sweep(level, Sweep::f);
    }
    step_ = last_sweep_time * job_.stages() / job_.layers;
    sweep(0, coarsest > 0 ? Sweep::fc : Sweep::serial);
  }

  /// A rank works from right to left, so that its message travels while it takes its other steps.
  void sweep(int level, Sweep kind) {
    const std::string name = fmt::format("sweep{}-level{}", sweeps_++, level);
    const std::int64_t spacing = kind == Sweep::every_point ? 1 : grid_.coarsening;
    const std::vector<Block> blocks = blocks_of(level);
    Row incoming;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const auto [index, first, last] = blocks[i];
      StageWriter& stage = stages_[index];
      const auto work = [&](const char* part, std::int64_t from, std::int64_t to) {
        const std::int64_t steps =
            to - from + 1 - (kind == Sweep::f ? to / spacing - (from - 1) / spacing : 0);
        if (steps > 0) stage.compute(name + part, step_ * steps);
      };
      const auto send_on = [&] {
        if (i + 1 == blocks.size() || (kind == Sweep::f && blocks[i + 1].first % spacing == 0)) return Row{};
        return stage.send("send-" + name, blocks[i + 1].stage, job_.activation, "lp", name);
      };
      const std::int64_t first_c = (first + spacing - 1) / spacing * spacing;
      const std::int64_t last_c = last / spacing * spacing;
      if (kind == Sweep::serial || first_c > last) {
        stage.wait_for(incoming);
        work("", first, last);
        incoming = send_on();
        continue;
      }
      work("-right", last_c + 1, last);
      Row outgoing = send_on();
      work("-middle", first_c + 1, last_c);
      stage.wait_for(incoming);
      work("-left", first, first_c);
      incoming = std::move(outgoing);
    }
  }

  const Training& job_;
  const Multigrid& grid_;
  std::vector<Task> tasks_;
  std::deque<StageWriter> stages_;
  std::deque<DataParallel> replicas_;
  bool backward_ = false;
  Seconds step_{0};
  int sweeps_ = 0;
};

}  // namespace

std::vector<Task> multigrid_tasks(const Training& job) { return MultigridBuilder(job).build(); }

double multigrid_task_bound(const Training& job) {
  const Multigrid& grid = *job.multigrid;
  const double sweeps = (1.0 * grid.forward_iterations + grid.backward_iterations + 1) * 4 * grid.levels;
  return 4 * sweeps * job.stages() * job.replicas;
}

}  // namespace echelon
