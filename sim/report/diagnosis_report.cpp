#include "sim/report/diagnosis_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sim/report/page.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

constexpr std::array kFaultNames{"stuck", "late_rank", "slow_link"};

std::string cost_in_words(const Fault& fault, const Diagnosis& job) {
  if (fault.kind == Fault::Kind::stuck) return "";
  if (job.iteration == Seconds{0}) return fmt::format("It costs about {} of the time.", percent(fault.share));
  return fmt::format("It costs about {} of each iteration, or {}.", to_string(fault.share * job.iteration),
                     percent(fault.share));
}

std::string what_was_seen(const Diagnosis& job) {
  return fmt::format("{}{}, {}. {} and {} over the network had others to be compared with.",
                     job.job.empty() ? "" : "Job " + quote(job.job) + ": ", counted(job.ranks, "rank"),
                     job.iteration > Seconds{0} ? "with iterations of " + to_string(job.iteration)
                                                : std::string("whose operations do not repeat"),
                     counted(job.lateness.size(), "rank"), counted(job.links.size(), "pair"));
}

constexpr const char* kNoFinding = "No late rank, slow link or hang was found.";

Json plots_of(const Diagnosis& job) {
  Json own = Json::array();
  Json waited = Json::array();
  for (const Lateness& one : job.lateness) {
    own.push_back({one.rank, std::max(one.own, 0.0)});
    waited.push_back({one.rank, std::max(one.waited_for, 0.0)});
  }
  Json rates = Json::array();
  for (const LinkSpeed& link : job.links)
    rates.push_back({link.rank, link.rate.bits_per_second / link.usual.bits_per_second});
  const auto plot = [](const char* heading, const char* hint, const char* measure, Json series) {
    return Json{{"heading", heading},
                {"hint", hint},
                {"plot",
                 {{"marks", "dots"},
                  {"x", {{"label", "rank"}, {"unit", "count"}}},
                  {"y", {{"label", measure}, {"unit", "share"}}},
                  {"series", std::move(series)}}}};
  };
  Json sections = Json::array();
  if (!own.empty()) {
    sections.push_back(plot(
        "Which ranks are late",
        "A rank that others wait for, though its own work is no longer than theirs, is itself kept waiting.",
        "share of the time",
        {{{"name", "others wait for it"}, {"points", waited}},
         {{"name", "its own work is longer"}, {"points", own}}}));
  }
  if (!rates.empty()) {
    sections.push_back(plot("How fast each rank sends",
                            "There is a dot for each of a rank's peers in each communicator.",
                            "rate while busy, over that of connections with the same traffic",
                            Json::array({{{"name", ""}, {"points", rates}}})));
  }
  return sections;
}

}  // namespace

std::string DiagnosisReport::text() const {
  std::string text;
  for (const Diagnosis& job : jobs) {
    if (job.faults.empty()) text += fmt::format("{}\n\n", kNoFinding);
    for (const Fault& fault : job.faults) {
      text += fmt::format("{}\n  {}\n", fault.summary, fault.evidence);
      text += fault.kind == Fault::Kind::stuck ? "\n" : fmt::format("  {}\n\n", cost_in_words(fault, job));
    }
    text += what_was_seen(job) + "\n";
  }
  for (const std::string& note : notes) text += note + "\n";
  return text;
}

Json DiagnosisReport::json() const {
  Json findings = Json::array();
  Json seen = Json::array();
  for (const Diagnosis& job : jobs) {
    const auto in_time = [&](double share) {
      return job.iteration > Seconds{0} ? Json(share * job.iteration.count()) : Json();
    };
    seen.push_back({{"name", job.job},
                    {"ranks", job.ranks},
                    {"iteration_s", in_time(1)},
                    {"ranks_compared", job.lateness.size()},
                    {"pairs_compared", job.links.size()}});
    for (const Fault& fault : job.faults) {
      Json& finding =
          findings.emplace_back(Json{{"kind", kFaultNames.at(static_cast<std::size_t>(fault.kind))},
                                     {"job", job.job},
                                     {"ranks", fault.ranks},
                                     {"victims", fault.victims},
                                     {"summary", fault.summary},
                                     {"evidence", fault.evidence},
                                     {"cost_s", fault.place ? Json() : in_time(fault.share)},
                                     {"cost_share", fault.place ? Json() : Json(fault.share)}});
      if (!fault.place) continue;
      finding["communicator"] = fmt::format("{:016x}", fault.place->communicator);
      finding["operation"] = name_of(fault.place->operation);
      finding["number"] = fault.place->number;
    }
  }
  return {{"findings", std::move(findings)}, {"jobs", std::move(seen)}, {"notes", notes}};
}

std::string DiagnosisReport::page() const {
  Json sections = Json::array();
  std::string verdict;
  for (const Diagnosis& job : jobs) {
    Json rows = Json::array();
    for (const Fault& fault : job.faults) {
      if (verdict.empty()) verdict = fault.summary;
      rows.push_back({fault.summary, fault.evidence, cost_in_words(fault, job)});
    }
    Json& findings = sections.emplace_back(Json{{"heading", "Findings"}, {"hint", what_was_seen(job)}});
    if (!rows.empty())
      findings["table"] = {{"titles", {"finding", "evidence", "cost"}}, {"rows", rows}, {"text_columns", 3}};
    for (Json& plot : plots_of(job)) sections.push_back(std::move(plot));
  }
  return document_of({{"title", folder},
                      {"verdict", verdict.empty() ? kNoFinding : verdict},
                      {"sections", std::move(sections)},
                      {"notes", notes}});
}

}  // namespace echelon::sim
