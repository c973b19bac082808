#include "scheduler/plan/plan_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormatName = "echelon-plan";
constexpr Bytes kLargestPlan{1'000'000'000};
constexpr std::size_t kLongestLine = 16'000'000;

void append(std::string& text, const Json& record) {
  text += record.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json record_of(const PlannedTransfer& transfer) {
  Json record = {{"transfer", transfer.id},
                 {"kind", name_of(transfer.kind)},
                 {"bytes", transfer.size.count},
                 {"communicator_index", transfer.communicator},
                 {"flow_index", transfer.flow},
                 {"start_s", transfer.start.count()},
                 {"ideal_finish_s", transfer.ideal_finish.count()},
                 {"slack_s", transfer.slack.count()},
                 {"class", transfer.traffic_class}};
  if (transfer.kind == TransferKind::send) record.update({{"from", transfer.from}, {"to", transfer.to}});
  if (transfer.offset != Seconds{0}) record["offset_s"] = transfer.offset.count();
  if (transfer.opens_slot) record["opens_cycle"] = true;
  return record;
}

/// Takes a plan's records in order. Its errors carry no place; parse_plan() adds the line.
class PlanReader {
 public:
  void read(std::string_view line) {
    if (line.size() > kLongestLine) throw InputError("the line is longer than the limit of 16 MB");
    const auto shallow = [](int depth, Json::parse_event_t, Json&) {
      if (depth > 8) throw InputError("the record is nested more than 8 levels deep");
      return true;
    };
    record_ = Json::parse(line, shallow, false);
    if (!started_) return read_header();
    if (ended_) throw InputError("there is more after the closing record");
    if (!record_.is_object())
      throw InputError("the line is not a JSON object; the file is damaged or cut short");
    if (record_.contains("end")) {
      ended_ = true;
    } else if (record_.contains("job")) {
      read_job();
    } else if (plan_.jobs.empty()) {
      throw InputError("expected a 'job' record");
    } else {
      read_part_of(plan_.jobs.back());
    }
  }

  Plan finish() && {
    if (!ended_)
      throw InputError("the plan is cut short: it has no closing record; write it again with 'echelon plan'");
    return std::move(plan_);
  }

 private:
  const Json& field(const char* key) const {
    const auto found = record_.find(key);
    if (found == record_.end()) throw InputError(fmt::format("the record needs '{}'", key));
    return *found;
  }

  std::string text(const char* key) const {
    if (!field(key).is_string()) throw InputError(fmt::format("'{}' must be a string", key));
    return field(key).get<std::string>();
  }

  static std::int64_t below(const Json& value, const char* key, std::uint64_t limit) {
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() >= limit) {
      throw InputError(fmt::format("'{}' must be a whole number below {}", key, limit));
    }
    return value.get<std::int64_t>();
  }

  std::int64_t below(const char* key, std::uint64_t limit) const { return below(field(key), key, limit); }

  double number(const char* key) const {
    if (!field(key).is_number() || std::abs(field(key).get<double>()) > 1e9) {
      throw InputError(fmt::format("'{}' must be a number within 1e9 of zero", key));
    }
    return field(key).get<double>();
  }

  Seconds time_or_zero(const char* key) const { return Seconds{record_.contains(key) ? number(key) : 0}; }

  void read_header() {
    if (!record_.is_object() || !record_.contains("format") || text("format") != kFormatName) {
      throw InputError("this is not a plan; write one with 'echelon plan SCENARIO -o FILE'");
    }
    if (const auto version = below("version", 1 << 30); version < 1 || version > kPlanFormatVersion) {
      throw InputError(
          fmt::format("the plan has format version {}, and this release reads up to {}; upgrade "
                      "Echelon or write the plan again",
                      version, kPlanFormatVersion));
    }
    plan_.traffic_classes = std::max(1, static_cast<int>(below("classes", kMostTrafficClasses + 1)));
    if (record_.contains("id")) plan_.id = below("id", INT64_MAX);
    plan_.is_control = record_.contains("control") && field("control") == true;
    started_ = true;
  }

  void read_job() {
    plan_.jobs.push_back({.name = text("job"),
                          .rank_count = static_cast<int>(below("ranks", kMostRanks + 1)),
                          .iteration = Seconds{number("iteration_s")},

                          .phase = Seconds{number("phase_s")},
                          .period = time_or_zero("period_s")});
  }

  void read_part_of(JobPlan& job) const {
    if (record_.contains("transfer")) {
      job.transfers.push_back(read_transfer(job));
    } else if (record_.contains("flow")) {
      job.flows.push_back({text("flow"), Seconds{number("reference_s")}});
    } else if (record_.contains("communicator")) {
      if (!field("ranks").is_array() || field("ranks").empty())
        throw InputError("'ranks' must list some ranks");
      PlannedCommunicator& communicator =
          job.communicators.emplace_back(PlannedCommunicator{text("communicator")});
      for (const Json& rank : field("ranks")) {
        communicator.ranks.push_back(static_cast<int>(below(rank, "ranks", job.rank_count)));
      }
    } else {
      throw InputError("the record is none of job, communicator, flow, transfer and end");
    }
  }

  PlannedTransfer read_transfer(const JobPlan& job) const {
    const auto kind = transfer_kind_named(text("kind"));
    if (!kind)
      throw InputError("unknown kind " + quote(text("kind")) + "; " +
                       suggest(text("kind"), transfer_kind_names()));
    const bool is_send = kind == TransferKind::send;
    return {.id = text("transfer"),
            .kind = *kind,
            .size = {static_cast<std::uint64_t>(below("bytes", std::uint64_t{1} << 60))},
            .communicator = static_cast<std::size_t>(below("communicator_index", job.communicators.size())),
            .from = is_send ? static_cast<int>(below("from", job.rank_count)) : 0,
            .to = is_send ? static_cast<int>(below("to", job.rank_count)) : 0,
            .flow = static_cast<std::size_t>(below("flow_index", job.flows.size())),
            .start = Seconds{number("start_s")},
            .ideal_finish = Seconds{number("ideal_finish_s")},
            .slack = Seconds{number("slack_s")},
            .traffic_class = static_cast<int>(below("class", plan_.traffic_classes)),
            .offset = time_or_zero("offset_s"),
            .opens_slot = record_.contains("opens_cycle") && field("opens_cycle") == true};
  }

  Json record_;
  Plan plan_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace

std::string serialize_plan(const Plan& plan) {
  std::string text;
  Json header = {{"format", kFormatName}, {"version", kPlanFormatVersion}, {"classes", plan.traffic_classes}};
  if (plan.id != 0) header["id"] = plan.id;
  if (plan.is_control) header["control"] = true;
  append(text, header);
  for (const JobPlan& job : plan.jobs) {
    Json record = {{"job", job.name},
                   {"ranks", job.rank_count},
                   {"iteration_s", job.iteration.count()},

                   {"phase_s", job.phase.count()}};
    if (job.period > Seconds{0}) record["period_s"] = job.period.count();
    append(text, record);
    for (const auto& [name, ranks] : job.communicators)
      append(text, {{"communicator", name}, {"ranks", ranks}});
    for (const auto& [name, reference] : job.flows)
      append(text, {{"flow", name}, {"reference_s", reference.count()}});
    for (const PlannedTransfer& transfer : job.transfers) append(text, record_of(transfer));
  }
  append(text, {{"end", true}});
  return text;
}

std::string describe(const Plan& plan) {
  const JobPlan& job = plan.jobs.at(0);
  if (job.transfers.empty()) return "no order";
  if (plan.is_control) return "no order for a while, to compare the plan with";
  const auto [first, last] = std::ranges::minmax(job.transfers, {}, &PlannedTransfer::traffic_class);
  std::string text = "an order for " + counted(job.transfers.size(), "transfer");
  if (plan.traffic_classes > 1)
    text += fmt::format(", in classes {} to {} of {}", first.traffic_class, last.traffic_class,
                        plan.traffic_classes);
  return job.period > Seconds{0} ? text + ", with a time slot every " + to_string(job.period) : text;
}

void save_plan(const Plan& plan, const std::filesystem::path& file) {
  write_output_file(file, serialize_plan(plan));
}

Plan parse_plan(std::string_view text, const std::string& file) {
  PlanReader reader;
  int number = 0;
  try {
    while (!text.empty()) {
      const std::size_t end = std::min(text.find('\n'), text.size());
      ++number;
      if (const auto line = trim(text.substr(0, end)); !line.empty()) reader.read(line);
      text.remove_prefix(std::min(end + 1, text.size()));
    }
    return std::move(reader).finish();
  } catch (const InputError& error) {
    throw InputError({file, number}, error.what());
  }
}

Plan load_plan(const std::filesystem::path& file) {
  return parse_plan(read_input_file(file, kLargestPlan), file.string());
}

}  // namespace echelon
