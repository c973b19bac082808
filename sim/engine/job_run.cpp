#include "sim/engine/job_run.h"

#include <utility>

#include "base/hash.h"

namespace echelon::sim {

JobRun::JobRun(World& world, std::uint32_t index, std::uint32_t first_timer, JobLearners* learners)
    : world_(world),
      entry_(world.trial.jobs[index]),
      job_(world.model.jobs()[entry_.job]),
      learners_(learners),
      index_(index),
      first_timer_(first_timer),
      waits_(job_.steps.size()),
      states_(job_.steps.size()) {
  const Trial& trial = world.trial;
  if (entry_.job < std::ssize(world.scheduling.orders)) order_ = &world.scheduling.orders[entry_.job];
  if (order_ != nullptr && order_->slots) slot_timer_.emplace(*order_->slots);
  if (trial.detailed || trial.measures_overlap || trial.hardware.overlap_slowdown > 0) workers_.emplace(job_);
  if (!world.shared_gpus.empty()) outcome_.ceded.resize(job_.shared_gpus.size());
  if (trial.detailed || world.scheduling.priority == Scheduling::Order::backlog) tracker_.emplace(job_);
  if (trial.detailed) outcome_.first_ends.resize(job_.steps.size());
  if (learners != nullptr) timings_.resize(job_.steps.size());
  if (trial.recorder != nullptr) spans_.resize(job_.steps.size());
  if (trial.hardware.window) receives_.emplace(job_, *trial.hardware.window);
  if (job_.graph().left_out().times > 0) left_out_.emplace(job_);
  world.timers.set(first_timer + timer_count() - 1, entry_.start.count());
}

const Service& JobRun::service_of(TaskIndex task) const {
  static constexpr Service kFair;
  return order_ != nullptr ? order_->services[task] : kFair;
}

double JobRun::compute_time(TaskIndex task) const {
  const Hardware& hardware = world_.trial.hardware;
  if (hardware.jitter == 0) return job_.steps[task].amount;
  return job_.steps[task].amount * (1 + hardware.jitter * bell_from(mix(iteration_seed_, task)));
}

double JobRun::stretch_of(TaskIndex task) const {
  return workers_ && workers_->in_collective(job_.steps[task].worker)
             ? 1 + world_.trial.hardware.overlap_slowdown
             : 1;
}

void JobRun::begin_iteration() {
  started_ = true;
  iteration_start_ = world_.now;
  tasks_left_ = job_.steps.size();
  opening_.reset();
  if (learners_ != nullptr) learners_->advise();
  iteration_seed_ = mix(mix(world_.trial.hardware.seed, entry_.job), outcome_.iterations);
  for (TaskIndex task = 0; task < job_.steps.size(); ++task) {
    waits_[task] = job_.steps[task].dependencies;
    states_[task] = State::waiting;
    if (waits_[task] == 0) start(task);
  }
}

void JobRun::end_iteration() {
  outcome_.compute += std::exchange(compute_, 0) * job_.graph().lanes();
  outcome_.in_iterations = Seconds{world_.now} - entry_.start;
  if (learners_ != nullptr) learners_->observe(timings_, world_.now - iteration_start_);
  if (workers_) workers_->report(outcome_);
  if (receives_) receives_->on_iteration_end();
  if (left_out_) left_out_->on_iteration_end();
  for (const auto& [pattern, bytes] : job_.bytes_left_out) world_.transfers.count_as_sent(pattern, bytes);
  finished_ = ++outcome_.iterations == entry_.iterations;
  if (!finished_) begin_iteration();
}

void JobRun::record_end(TaskIndex task) {
  if (outcome_.iterations == 0) outcome_.first_ends[task] = world_.now;
  if (spans_.empty() || spans_[task] == kNone) return;
  TaskSpan& span = world_.trial.recorder->spans[spans_[task]];
  span.end = world_.now;
  if (job_.steps[task].is_transfer()) span.ideal_end = tracker_->ideal_finish(task);
}

void JobRun::note_compute(TaskIndex task, bool starts) {
  const std::uint32_t worker = job_.steps[task].worker;
  if (!workers_->on_compute(worker, task, starts, world_.now)) return;
  const double sign = starts ? 1 : -1;
  const double watts = world_.trial.draws != nullptr ? (*world_.trial.draws)[entry_.job][worker] : 0;
  world_.draw += sign * watts;
  if (outcome_.ceded.empty()) return;
  const std::uint32_t lanes = job_.graph().lanes();
  for (std::uint32_t rank = worker * lanes; rank < (worker + 1) * lanes; ++rank) {
    if (job_.shared_gpus[rank] == kNone) continue;
    SharedGpu& gpu = world_.shared_gpus[job_.shared_gpus[rank]];
    world_.draw += gpu.on_compute(starts, watts / lanes, world_.now) - sign * watts / lanes;
    outcome_.ceded[rank] -= sign * gpu.ceded(world_.now);
  }
}

void JobRun::report_busy(JobOutcome& outcome) const {
  workers_->report_busy(world_.now, outcome);
  for (std::uint32_t rank = 0; rank < outcome.ceded.size(); ++rank) {
    if (job_.shared_gpus[rank] != kNone && workers_->is_computing(rank / job_.graph().lanes()))
      outcome.ceded[rank] += world_.shared_gpus[job_.shared_gpus[rank]].ceded(world_.now);
  }
}

void JobRun::note_transfer(TaskIndex task, bool starts) {
  if (learners_ != nullptr)
    (starts ? timings_[task].ready : timings_[task].end) = world_.now - iteration_start_;
  if (tracker_) starts ? tracker_->on_start(task, world_.now) : tracker_->on_finish(task, world_.now);
  if (!workers_) return;
  const double stretch = 1 + world_.trial.hardware.overlap_slowdown;
  workers_->on_transfer(task, starts, world_.now, [&](TaskIndex computation) {
    if (stretch == 1) return;
    const double left = world_.timers.time_of(first_timer_ + computation) - world_.now;
    if (left == kInfinity) return;  // It ends at this very instant.
    world_.timers.set(first_timer_ + computation, world_.now + (starts ? left * stretch : left / stretch));
  });
}

/// Never finishes the task itself: even an instant one waits for its timer, which bounds the recursion.
void JobRun::start(TaskIndex task) {
  const Step& step = job_.steps[task];
  states_[task] = State::running;
  if (!spans_.empty())
    spans_[task] = world_.trial.recorder->begin({index_, task, outcome_.iterations, world_.now});
  if (step.idle && workers_) workers_->on_wait(step.worker, true, world_.now);
  if (step.idle) return world_.timers.set(first_timer_ + task, world_.now + step.amount);
  if (!step.is_transfer()) {
    if (workers_) note_compute(task, true);
    const double time = compute_time(task);
    compute_ += time;
    return world_.timers.set(first_timer_ + task, world_.now + time * stretch_of(task));
  }
  note_transfer(task, true);
  if (slot_timer_ && service_of(task).opens_slot) {
    if (!opening_) opening_ = world_.now + slot_timer_->hold(Seconds{world_.now}).count();
    states_[task] = State::held;
    return world_.timers.set(first_timer_ + task, std::max(*opening_, world_.now));
  }
  send(task, receives_ ? receives_->first_part(task) : step.amount);
}

void JobRun::send(TaskIndex task, double bytes) {
  const Step& step = job_.steps[task];
  const Pattern& pattern = world_.model.traffic().patterns[step.pattern];
  states_[task] = State::running;
  if (bytes == 0 || pattern.flow_count == 0)
    return on_sent(task, world_.now + pattern.time_alone(bytes, step.merged));
  world_.transfers.start(
      {index_, task, step, bytes, service_of(task), order_ != nullptr && order_->by_deadline,
       iteration_start_, tracker_ ? &*tracker_ : nullptr, job_.graph().communicator_of(task), learners_},
      world_.now);
}

void JobRun::on_sent(TaskIndex task, double arrival) {
  const std::optional<double> more = receives_ ? receives_->next_part(task) : 0;
  if (!more) {
    states_[task] = State::stalled;
  } else if (*more > 0) {
    send(task, *more);
  } else {
    world_.timers.set(first_timer_ + task, arrival);
  }
}

void JobRun::on_timer(std::uint32_t timer) {
  const TaskIndex task = timer - first_timer_;
  if (task == job_.steps.size()) return begin_iteration();
  if (states_[task] != State::held) return finish(task);
  send(task, receives_ ? receives_->first_part(task) : job_.steps[task].amount);
}

void JobRun::finish(TaskIndex task) {
  const Step& step = job_.steps[task];
  states_[task] = State::done;
  ++tasks_run_;
  if (world_.trial.detailed) record_end(task);
  if (step.is_transfer()) {
    note_transfer(task, false);
  } else if (workers_) {
    step.idle ? workers_->on_wait(step.worker, false, world_.now) : note_compute(task, false);
  }
  if (left_out_) left_out_->on_finish(task, world_.now, workers_);
  if (receives_) {
    for (const TaskIndex stalled : receives_->on_finish(task)) on_sent(stalled, world_.now);
  }
  for (const TaskIndex dependent : job_.graph().dependents(task)) {
    if (--waits_[dependent] == 0) start(dependent);
  }
  if (--tasks_left_ == 0) end_iteration();
}

double JobRun::share_done() const {
  return static_cast<double>(tasks_run_) / static_cast<double>(job_.steps.size()) /
         entry_.iterations.value_or(1);
}

JobOutcome JobRun::outcome() const {
  JobOutcome outcome = simulated_outcome();
  if (left_out_) left_out_->add_to(outcome);
  return outcome;
}

JobOutcome JobRun::simulated_outcome() const {
  JobOutcome outcome = outcome_;
  outcome.finished = finished_;
  outcome.progress = outcome.iterations;
  outcome.running = finished_ || !started_ ? outcome.in_iterations : Seconds{world_.now} - entry_.start;
  if (world_.trial.detailed) outcome.tardiness = tracker_->totals();
  if (world_.trial.detailed || world_.trial.measures_overlap) report_busy(outcome);
  if (finished_ || !started_) return outcome;
  if (world_.trial.whole_iterations && outcome.iterations > 0) {
    outcome.running = outcome.in_iterations;
    return outcome;
  }

  double compute = compute_;
  bool moving = false;
  for (TaskIndex task = 0; task < states_.size(); ++task) {
    moving = moving || states_[task] == State::running || states_[task] == State::held;
    if (states_[task] != State::running || job_.steps[task].is_transfer() || job_.steps[task].idle) continue;
    compute -= (world_.timers.time_of(first_timer_ + task) - world_.now) / stretch_of(task);
  }
  if (!moving) receives_->fail([&](TaskIndex task) { return states_[task] != State::done; });
  compute *= job_.graph().lanes();
  outcome.compute += compute;
  outcome.progress += job_.compute > 0
                          ? compute / job_.compute
                          : 1 - static_cast<double>(tasks_left_) / static_cast<double>(states_.size());
  return outcome;
}

}  // namespace echelon::sim
