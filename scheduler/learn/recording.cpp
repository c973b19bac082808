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

// The fields of recording.proto's messages.
enum RecordingField : protozero::pbf_tag_type { kProcess = 1, kCommunicator, kCall };
enum ProcessField : protozero::pbf_tag_type { kRankPlusOne = 1, kOrigin, kIsOrdered, kJob = 14, kHost };
enum CommunicatorField : protozero::pbf_tag_type { kId = 1, kHash, kRank, kRanks };
enum CallField : protozero::pbf_tag_type {
  kItsCommunicator = 1,
  kOperation,
  kSize,
  kPeerPlusOne,
  kReady,
  kEnd,
  kSent,
  kIsMarked
};

void append(RecordingField kind,
            std::initializer_list<std::pair<protozero::pbf_tag_type, std::uint64_t>> numbers,
            std::string& output, const Recording::Process& texts = {}) {
  std::string fields;
  pbf_writer record(fields);
  for (const auto& [field, number] : numbers) {
    if (number != 0) record.add_uint64(field, number);
  }
  if (!texts.job.empty()) record.add_string(kJob, texts.job);
  if (!texts.host.empty()) record.add_string(kHost, texts.host);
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
  std::array<std::uint64_t, kIsMarked + 1> numbers{};  // By field.
  std::string host;
  std::string job;
  while (record.next()) {
    if (record.has_wire_type(pbf_wire_type::varint) && record.tag() < numbers.size()) {
      numbers.at(record.tag()) = record.get_uint64();
    } else if ((record.tag() == kHost || record.tag() == kJob) &&
               record.has_wire_type(pbf_wire_type::length_delimited)) {
      std::string& text = record.tag() == kHost ? host : job;
      text = record.get_string();
    } else {
      record.skip();
    }
  }
  if (kind == kProcess)
    recording.process = {
        numbers[kRankPlusOne] > 0 ? std::optional(rank_in(numbers[kRankPlusOne] - 1)) : std::nullopt, host,
        numbers[kOrigin], numbers[kIsOrdered] != 0, job};
  if (kind == kCommunicator)
    recording.communicators.push_back({static_cast<CommunicatorId>(numbers[kId]), numbers[kHash],
                                       rank_in(numbers[kRank]), rank_in(numbers[kRanks])});
  if (kind != kCall) return;
  const bool is_known = numbers[kOperation] <= static_cast<std::uint64_t>(Operation::reduce);
  recording.calls.push_back({static_cast<CommunicatorId>(numbers[kItsCommunicator]),
                             is_known ? static_cast<Operation>(numbers[kOperation]) : Operation::unknown,
                             {numbers[kSize]},
                             rank_in(numbers[kPeerPlusOne]) - 1,
                             {time_in(numbers[kReady]), time_in(numbers[kEnd])},
                             {numbers[kSent]},
                             numbers[kIsMarked] != 0});
}

}  // namespace

void encode(const Recording::Process& process, std::string& output) {
  output += fmt::format("{}{}\n", Recording::kSignature, Recording::kVersion);
  append(kProcess,
         {{kRankPlusOne, process.rank ? stored(*process.rank) + 1 : 0},
          {kOrigin, process.origin_us},
          {kIsOrdered, process.is_ordered}},
         output, process);
}

void encode(const Recording::Communicator& communicator, std::string& output) {
  append(kCommunicator,
         {{kId, communicator.id},
          {kHash, communicator.hash},
          {kRank, stored(communicator.rank)},
          {kRanks, stored(communicator.ranks)}},
         output);
}

void encode(const Recording::Call& call, std::string& output) {
  append(kCall,
         {{kItsCommunicator, call.communicator},
          {kOperation, static_cast<std::uint64_t>(call.operation)},
          {kSize, call.size.count},
          {kPeerPlusOne, stored(call.peer + 1)},
          {kReady, stored_time(call.timing.ready)},
          {kEnd, stored_time(call.timing.end)},
          {kSent, call.sent.count},
          {kIsMarked, call.is_marked}},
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
