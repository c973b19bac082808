#include "sim/report/plan_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sim/report/json.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kRowsShown = 24;

std::vector<int> ranks_of(const JobPlan& job, const PlannedTransfer& transfer) {
  if (transfer.kind == TransferKind::send) return {transfer.from, transfer.to};
  return job.communicators[transfer.communicator].ranks;
}

std::string list_ranks(const std::vector<int>& ranks) {
  if (ranks.size() > 4)
    return fmt::format("{},{},..,{} ({})", ranks[0], ranks[1], ranks.back(), ranks.size());
  std::vector<std::string> names;
  names.reserve(ranks.size());
  for (const int rank : ranks) names.push_back(std::to_string(rank));
  return join(names, ",");
}

std::vector<const PlannedTransfer*> by_deadline(const JobPlan& job, const PlanView& view) {
  std::vector<const PlannedTransfer*> transfers;
  for (const PlannedTransfer& transfer : job.transfers) {
    const std::vector<int>& members = job.communicators[transfer.communicator].ranks;
    if (!view.rank || (transfer.kind == TransferKind::send
                           ? transfer.from == *view.rank
                           : std::find(members.begin(), members.end(), *view.rank) != members.end())) {
      transfers.push_back(&transfer);
    }
  }
  std::stable_sort(transfers.begin(), transfers.end(),
                   [&](const auto* a, const auto* b) { return job.deadline(*a) < job.deadline(*b); });
  return transfers;
}

/// Renders `count` rows, of which `row(i)` makes each.
template <typename Row>
std::string render(Table table, std::size_t count, const PlanView& view, Row row) {
  const std::size_t shown = view.all_rows ? count : std::min(count, kRowsShown);
  for (std::size_t i = 0; i < shown; ++i) table.add(row(i));
  return table.render() +
         (shown < count ? fmt::format("  ... and {} more; see --all and --rank\n", count - shown) : "");
}

std::string communicator_table(const JobPlan& job, const std::vector<const PlannedTransfer*>& transfers,
                               const PlanView& view) {
  struct Totals {
    const PlannedCommunicator* communicator = nullptr;
    std::size_t transfers = 0;
    Bytes size;
    Seconds least_slack = Seconds::max();
    Seconds most_slack = Seconds::min();
  };
  std::vector<Totals> all(job.communicators.size());
  for (const PlannedTransfer* transfer : transfers) {
    Totals& totals = all[transfer->communicator];
    totals = {&job.communicators[transfer->communicator],
              totals.transfers + 1,
              {totals.size.count + transfer->size.count},
              std::min(totals.least_slack, transfer->slack),
              std::max(totals.most_slack, transfer->slack)};
  }
  std::erase_if(all, [](const Totals& totals) { return totals.transfers == 0; });
  const Table table(
      {{"communicator", kLeft}, {"ranks", kLeft}, {"transfers"}, {"size"}, {"least slack"}, {"most slack"}});
  return render(table, all.size(), view, [&](std::size_t i) -> std::vector<std::string> {
    const Totals& totals = all[i];
    return {totals.communicator->name,        list_ranks(totals.communicator->ranks),
            std::to_string(totals.transfers), to_string(totals.size),
            to_string(totals.least_slack),    to_string(totals.most_slack)};
  });
}

std::string transfer_table(const JobPlan& job, const std::vector<const PlannedTransfer*>& transfers,
                           const PlanView& view) {
  const Table table({{"transfer", kLeft},
                     {"kind", kLeft},
                     {"size"},
                     {"EchelonFlow", kLeft},
                     {"reference r"},
                     {"ideal finish"},
                     {"slack"},
                     {"offset"},
                     {"deadline"},
                     {"class"}});
  return render(table, transfers.size(), view, [&](std::size_t i) -> std::vector<std::string> {
    const PlannedTransfer& transfer = *transfers[i];
    const PlannedFlow& flow = job.flows[transfer.flow];
    const Seconds offset = transfer.ideal_finish;
    return {transfer.id,
            name_of(transfer.kind),
            to_string(transfer.size),
            flow.name,
            to_string(flow.reference),
            offset == Seconds{0}
                ? "r"
                : (offset > Seconds{0} ? "r + " : "r - ") + to_string(std::chrono::abs(offset)),
            to_string(transfer.slack),
            to_string(transfer.offset),
            to_string(job.deadline(transfer)),
            std::to_string(transfer.traffic_class)};
  });
}

}  // namespace

std::string describe_plan(const Plan& plan, const PlanView& view) {
  std::vector<std::string> sections;
  for (const JobPlan& job : plan.jobs) {
    sections.push_back(fmt::format(
        "Job {}: {} ranks, {} transfers in {} EchelonFlows. An iteration takes {} with no "
        "contention.\n",
        quote(job.name), job.rank_count, job.transfers.size(), job.flows.size(), to_string(job.iteration)));
    if (job.period > Seconds{0}) {
      sections.back() +=
          fmt::format("It has a time slot every {}, at phase {}. Its hosts' clocks must agree to {}.\n",
                      to_string(job.period), to_string(job.phase), to_string(job.period / 100));
    }
    const auto transfers = by_deadline(job, view);
    if (transfers.empty()) continue;
    sections.push_back(communicator_table(job, transfers, view));
    sections.push_back(transfer_table(job, transfers, view));
  }
  sections.emplace_back(
      "Each NIC serves the earliest deadline first. Deadline = ideal finish + slack + the search's "
      "offset.\n");
  return join(sections, "\n");
}

std::string plan_as_json(const Plan& plan, const PlanView& view) {
  Json jobs = Json::array();
  for (const JobPlan& job : plan.jobs) {
    Json transfers = Json::array();
    for (const PlannedTransfer* transfer : by_deadline(job, view)) {
      transfers.push_back({{"id", transfer->id},
                           {"kind", name_of(transfer->kind)},
                           {"bytes", transfer->size.count},
                           {"ranks", ranks_of(job, *transfer)},
                           {"communicator", job.communicators[transfer->communicator].name},
                           {"flow", job.flows[transfer->flow].name},
                           {"reference_s", job.flows[transfer->flow].reference.count()},
                           {"ideal_finish_s", transfer->ideal_finish.count()},
                           {"slack_s", transfer->slack.count()},
                           {"offset_s", transfer->offset.count()},
                           {"deadline_s", job.deadline(*transfer).count()},
                           {"class", transfer->traffic_class}});
    }
    jobs.push_back({{"name", job.name},
                    {"ranks", job.rank_count},
                    {"uncontended_iteration_s", job.iteration.count()},
                    {"period_s", job.period.count()},
                    {"phase_s", job.phase.count()},
                    {"transfers", std::move(transfers)}});
  }
  return to_line({{"classes", plan.traffic_classes}, {"jobs", std::move(jobs)}});
}

}  // namespace echelon::sim
