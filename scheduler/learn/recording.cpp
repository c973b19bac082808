#include "scheduler/learn/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/input_error.h"
#include "base/text.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

enum Record : protozero::pbf_tag_type { kProcess = 1, kCommunicator, kCall };
constexpr protozero::pbf_tag_type kJobField = 14;
constexpr protozero::pbf_tag_type kHostField = 15;

/// A record's fields from 1 on. Zeros are left out, so what may be absent is stored plus one.
using Numbers = std::array<std::uint64_t, 8>;

void append(Record kind, const Numbers& numbers, std::string& output, const std::string& host = "",
            const std::string& job = "") {
  std::string fields;
  pbf_writer record(fields);
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    if (numbers.at(at) != 0) record.add_uint64(at + 1, numbers.at(at));
  }
  if (!job.empty()) record.add_string(kJobField, job);
  if (!host.empty()) record.add_string(kHostField, host);
  pbf_writer(output).add_message(kind, fields);
}

std::uint64_t stored_time(double time) {
  return time < Timing::kNever ? std::llround(std::max(time, 0.0) * 1e6) + 1 : 0;
}
double time_in(std::uint64_t stored) {
  return stored > 0 ? 1e-6 * static_cast<double>(stored - 1) : Timing::kNever;
}
std::uint64_t stored(int number) { return std::max(number, 0); }
int rank_in(std::uint64_t stored) { return static_cast<int>(std::min<std::uint64_t>(stored, kMostRanks)); }

void read_record(protozero::pbf_tag_type kind, pbf_reader record, Recording& recording) {
  Numbers numbers{};
  std::string host;
  std::string job;
  while (record.next()) {
    if (record.has_wire_type(pbf_wire_type::varint) && record.tag() <= numbers.size()) {
      numbers.at(record.tag() - 1) = record.get_uint64();
    } else if ((record.tag() == kHostField || record.tag() == kJobField) &&
               record.has_wire_type(pbf_wire_type::length_delimited)) {
      std::string& text = record.tag() == kHostField ? host : job;
      text = record.get_string();
    } else {
      record.skip();
    }
  }
  const auto id = static_cast<CommunicatorId>(numbers[0]);
  if (kind == kProcess)
    recording.process = {numbers[0] > 0 ? std::optional(rank_in(numbers[0] - 1)) : std::nullopt, host,
                         numbers[1], numbers[2] != 0, job};
  if (kind == kCommunicator)
    recording.communicators.push_back({id, numbers[1], rank_in(numbers[2]), rank_in(numbers[3])});
  if (kind != kCall) return;
  const bool is_known = numbers[1] <= static_cast<std::uint64_t>(Operation::reduce);
  recording.calls.push_back({id,
                             is_known ? static_cast<Operation>(numbers[1]) : Operation::unknown,
                             {numbers[2]},
                             rank_in(numbers[3]) - 1,
                             {time_in(numbers[4]), time_in(numbers[5])},
                             {numbers[6]},
                             numbers[7] != 0});
}

}  // namespace

void encode(const Recording::Process& process, std::string& output) {
  output += fmt::format("{}{}\n", Recording::kSignature, Recording::kVersion);
  append(kProcess,
         {process.rank ? stored(*process.rank) + 1 : 0, process.origin_us, process.is_ordered ? 1U : 0U},
         output, process.host, process.job);
}

void encode(const Recording::Communicator& communicator, std::string& output) {
  append(kCommunicator,
         {communicator.id, communicator.hash, stored(communicator.rank), stored(communicator.ranks)}, output);
}

void encode(const Recording::Call& call, std::string& output) {
  append(kCall,
         {call.communicator, static_cast<std::uint64_t>(call.operation), call.size.count,
          stored(call.peer + 1), stored_time(call.timing.ready), stored_time(call.timing.end),
          call.sent.count, call.is_marked ? 1U : 0U},
         output);
}

Recording decode_recording(std::string_view content, const std::string& file) {
  const std::size_t line_end = content.find('\n');
  if (!content.starts_with(Recording::kSignature) || line_end == std::string_view::npos)
    throw InputError({file}, "is not a recording");
  const std::string_view version = content.substr(0, line_end).substr(Recording::kSignature.size());
  if (parse_integer(version) != Recording::kVersion) {
    throw InputError({file, 1},
                     fmt::format("has format version {}, and this release reads {}; use a newer Echelon",
                                 quote(version), Recording::kVersion));
  }
  Recording recording;
  pbf_reader records(content.data() + line_end + 1, content.size() - line_end - 1);
  try {
    while (records.next()) {
      const protozero::pbf_tag_type kind = records.tag();
      if (!records.has_wire_type(pbf_wire_type::length_delimited))
        throw protozero::unknown_pbf_wire_type_exception();
      read_record(kind, records.get_message(), recording);
    }
  } catch (const protozero::end_of_buffer_exception&) {
    recording.is_cut_short = true;
  } catch (const protozero::exception&) {
    throw InputError({file}, fmt::format("is damaged at byte {}", content.size() - records.length()));
  }
  return recording;
}

}  // namespace echelon
