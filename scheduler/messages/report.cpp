#include "scheduler/messages/report.h"

#include <fmt/core.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <sstream>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "scheduler/operation/transfer_kind.h"
#include "scheduler/plan/plan.h"

namespace echelon {
namespace {

/// As in report.proto.
enum ReportField : protozero::pbf_tag_type {
  kRecording = 1,
  kEdition,
  kLike,
  kGpu,
  kClasses,
  kDescription,
  kGpuUuid,
  kHasAPlanFile
};

std::string first_line() { return fmt::format("{}{}\n", Report::kSignature, Report::kVersion); }

Report read_report(protozero::pbf_reader fields, const std::string& file) {
  using protozero::pbf_wire_type;
  using protozero::tag_and_type;
  Report report;
  const auto up_to = [&](int most) {
    return static_cast<int>(std::min<std::uint64_t>(fields.get_uint64(), most));
  };
  while (fields.next()) {
    switch (fields.tag_and_type()) {
      case tag_and_type(kRecording, pbf_wire_type::length_delimited):
        report.recording = decode_recording(fields.get_string(), file);
        break;
      case tag_and_type(kEdition, pbf_wire_type::varint):
        report.edition = fields.get_uint64();
        break;
      case tag_and_type(kLike, pbf_wire_type::varint):
        report.like = up_to(kMostRanks);
        break;
      case tag_and_type(kGpu, pbf_wire_type::varint):
        report.gpu = up_to(kMostRanks);
        break;
      case tag_and_type(kClasses, pbf_wire_type::varint):
        report.traffic_classes = std::max(1, up_to(kMostTrafficClasses));
        break;
      case tag_and_type(kDescription, pbf_wire_type::length_delimited):
        report.description = fields.get_string();
        break;
      case tag_and_type(kGpuUuid, pbf_wire_type::length_delimited):
        if (report.gpu_uuids.size() == Report::kMostGpus)
          throw InputError({file}, fmt::format("has a report of more than {} GPUs", Report::kMostGpus));
        if (report.gpu_uuids.emplace_back(fields.get_string()).empty())
          throw InputError({file}, "has a report of a GPU with no UUID");
        break;
      case tag_and_type(kHasAPlanFile, pbf_wire_type::varint):
        report.has_a_plan_file = up_to(1) == 1;
        break;
      default:
        fields.skip();
    }
  }
  if (std::max(report.recording.calls.size(), report.recording.communicators.size()) > Report::kMostCalls)
    throw InputError({file}, fmt::format("has a report of more than {} operations", Report::kMostCalls));
  const Recording::Process& process = report.recording.process;
  if (!process.rank || process.job.empty() || plain_name(process.job) != process.job)
    throw InputError({file}, "has a report with no job or no rank");
  return report;
}

}  // namespace

std::string plain_name(std::string_view name) {
  constexpr std::size_t kLongest = 200;
  std::string plain;
  for (const unsigned char letter : name) {
    const bool is_plain = letter > ' ' && letter < 0x7f && letter != '/' && letter != '"' && letter != '\\';
    plain += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return plain.size() <= kLongest ? plain
                                  : fmt::format("{}{:016x}", plain.substr(0, kLongest - 16), hash_of(name));
}

std::string serialize(std::span<const Report> reports) {
  std::string content = first_line();
  for (const Report& report : reports) {
    std::string recording;
    encode(report.recording.process, recording);
    for (const Recording::Communicator& communicator : report.recording.communicators)
      encode(communicator, recording);
    for (const Recording::Call& call : report.recording.calls) encode(call, recording);

    std::string fields;
    protozero::pbf_writer writer(fields);
    writer.add_string(kRecording, recording);
    writer.add_uint64(kEdition, report.edition);
    if (report.like) writer.add_uint64(kLike, *report.like);
    if (report.gpu) writer.add_uint64(kGpu, *report.gpu);
    writer.add_uint64(kClasses, report.traffic_classes);
    if (!report.description.empty()) writer.add_string(kDescription, report.description);
    for (const std::string& uuid : report.gpu_uuids) writer.add_string(kGpuUuid, uuid);
    if (report.has_a_plan_file) writer.add_bool(kHasAPlanFile, true);
    protozero::pbf_writer(content).add_message(1, fields);
  }
  return content;
}

std::string serialize(const Measurement& measurement) {
  return fmt::format("{} {} {}\n", measurement.plan, measurement.iterations, measurement.mean.count());
}

std::optional<Measurement> parse_measurement(const std::string& line) {
  Measurement measurement;
  double mean = 0;
  if (!(std::istringstream(line) >> measurement.plan >> measurement.iterations >> mean) || mean < 1e-6 ||
      mean > 1e6)
    return std::nullopt;
  measurement.mean = Seconds{mean};
  return measurement;
}

std::vector<Report> parse_reports(std::string_view content, const std::string& file) {
  if (!content.starts_with(Report::kSignature)) throw InputError({file}, "is not a report");
  if (!content.starts_with(first_line()))
    throw InputError({file}, "has a format version that this release does not read; upgrade Echelon");
  content.remove_prefix(first_line().size());
  std::vector<Report> reports;
  try {
    protozero::pbf_reader records(content.data(), content.size());
    while (records.next(1, protozero::pbf_wire_type::length_delimited))
      reports.push_back(read_report(records.get_message(), file));
  } catch (const protozero::exception&) {
    throw InputError({file}, "is damaged");
  }
  return reports;
}

}  // namespace echelon
