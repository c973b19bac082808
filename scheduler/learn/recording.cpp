#include "scheduler/learn/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/input_error.h"
#include "base/text.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

// The fields of recording.proto's messages.
enum RecordingField : protozero::pbf_tag_type {
  kProcess = 1,
  kCommunicator,
  kCall,
  kLocalCall,
  kPendingCall,
  kStall,
  kCount,
  kLink
};
enum ProcessField : protozero::pbf_tag_type {
  kRankPlusOne = 1,
  kOrigin,
  kIsOrdered,
  kIsTail,
  kHostId = 13,
  kJob,
  kHost
};
enum CommunicatorField : protozero::pbf_tag_type { kId = 1, kHash, kRank, kRanks };
enum CallField : protozero::pbf_tag_type {
  kItsCommunicator = 1,
  kOperation,
  kSize,
  kPeerPlusOne,
  kReady,
  kEnd,
  kSent,
  kIsMarked,
  kEnqueued,
  kNumberPlusOne
};
enum StallField : protozero::pbf_tag_type { kLength = 1 };
enum CountField : protozero::pbf_tag_type { kCalls = 3 };  // The others are a call's.
enum LinkField : protozero::pbf_tag_type {
  kPeerRankPlusOne = 3,
  kDelivered,
  kBusy,
  kNic = 13,
  kPeerNic,
  kPeerHost
};

template <typename Value>
using Fields = std::initializer_list<std::pair<protozero::pbf_tag_type, Value>>;

void append(RecordingField kind, Fields<std::uint64_t> numbers, std::string& output,
            Fields<std::string_view> texts = {}) {
  std::string fields;
  pbf_writer record(fields);
  for (const auto& [field, number] : numbers) {
    if (number != 0) record.add_uint64(field, number);
  }
  for (const auto& [field, text] : texts) {
    if (!text.empty()) record.add_bytes(field, text.data(), text.size());
  }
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

std::uint64_t plus_one(std::optional<int> rank) { return rank ? stored(*rank) + 1 : 0; }

void append_call(RecordingField kind, const Recording::Call& call, std::string& output) {
  append(kind,
         {{kItsCommunicator, call.communicator},
          {kOperation, static_cast<std::uint64_t>(call.operation)},
          {kSize, call.size.count},
          {kPeerPlusOne, stored(call.peer + 1)},
          {kReady, stored_time(call.timing.ready)},
          {kEnd, stored_time(call.timing.end)},
          {kSent, call.sent.count},
          {kIsMarked, call.is_marked},
          {kEnqueued, stored_time(call.enqueued)},

          {kNumberPlusOne, call.number ? *call.number + 1 : 0}},
         output);
}

/// Any of the messages, by field.
class Record {
 public:
  explicit Record(pbf_reader fields) {
    while (fields.next()) {
      const std::size_t field = fields.tag();
      if (field < kFields && fields.has_wire_type(pbf_wire_type::varint)) {
        numbers_.at(field) = fields.get_uint64();
      } else if (field < kFields && fields.has_wire_type(pbf_wire_type::length_delimited)) {
        const protozero::data_view text = fields.get_view();
        texts_.at(field) = {text.data(), text.size()};
      } else {
        fields.skip();
      }
    }
  }

  std::uint64_t operator[](std::size_t field) const { return numbers_.at(field); }
  std::string text(std::size_t field) const { return std::string(texts_.at(field)); }
  std::optional<int> rank(std::size_t field) const {
    return numbers_.at(field) > 0 ? std::optional(rank_in(numbers_.at(field) - 1)) : std::nullopt;
  }

  Recording::Call call(bool is_local = false) const {
    const bool is_known = numbers_[kOperation] <= static_cast<std::uint64_t>(Operation::reduce);
    return {static_cast<CommunicatorId>(numbers_[kItsCommunicator]),
            is_known ? static_cast<Operation>(numbers_[kOperation]) : Operation::unknown,
            {numbers_[kSize]},
            rank_in(numbers_[kPeerPlusOne]) - 1,
            {time_in(numbers_[kReady]), time_in(numbers_[kEnd])},
            {numbers_[kSent]},
            numbers_[kIsMarked] != 0,
            is_local,
            time_in(numbers_[kEnqueued]),

            numbers_[kNumberPlusOne] > 0 ? std::optional(numbers_[kNumberPlusOne] - 1) : std::nullopt};
  }

 private:
  static constexpr std::size_t kFields = 16;

  std::array<std::uint64_t, kFields> numbers_{};
  std::array<std::string_view, kFields> texts_;
};

/// `pending` gathers calls for the stall that follows them.
void read_record(protozero::pbf_tag_type kind, const Record& record, Recording& recording,
                 std::vector<Recording::Call>& pending) {
  switch (kind) {
    case kProcess:
      recording.process = {record.rank(kRankPlusOne), record.text(kHost), record[kOrigin],
                           record[kIsOrdered] != 0,   record.text(kJob),  record.text(kHostId),
                           record[kIsTail] != 0};
      return;
    case kCommunicator:
      return recording.communicators.push_back({static_cast<CommunicatorId>(record[kId]), record[kHash],
                                                rank_in(record[kRank]), rank_in(record[kRanks])});
    case kCall:
      return recording.calls.push_back(record.call());
    case kLocalCall:
      return recording.local_calls.push_back(record.call(true));
    case kPendingCall:
      return pending.push_back(record.call());
    case kStall:
      recording.stall = {time_in(record[kLength]), std::exchange(pending, {})};
      if (record[kLength] <= stored_time(0)) recording.stall.reset();
      return;
    case kCount:
      recording.enqueued[Recording::Sequence::of(record.call())] = record[kCalls];
      return;
    case kLink:
      recording.links[record[kId]] = {record[kHash],
                                      record.text(kNic),
                                      record.rank(kPeerRankPlusOne),
                                      record.text(kPeerHost),
                                      record.text(kPeerNic),
                                      {record[kDelivered]},
                                      time_in(std::max<std::uint64_t>(record[kBusy], 1))};
      return;
    default:
      return;
  }
}

}  // namespace

Recording::Sequence Recording::Sequence::of(const Call& call) {
  if (call.operation != Operation::send && call.operation != Operation::receive) return {call.communicator};
  return {call.communicator, call.operation, call.peer};
}

void encode(const Recording::Process& process, std::string& output) {
  output += fmt::format("{}{}\n", Recording::kSignature, Recording::kVersion);
  append(kProcess,
         {{kRankPlusOne, plus_one(process.rank)},
          {kOrigin, process.origin_us},
          {kIsOrdered, process.is_ordered},
          {kIsTail, process.is_tail}},
         output, {{kHostId, process.host_id}, {kJob, process.job}, {kHost, process.host}});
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
  append_call(call.is_local ? kLocalCall : kCall, call, output);
}

void encode(const Recording::Sequence& sequence, std::uint64_t enqueued, std::string& output) {
  append(kCount,
         {{kItsCommunicator, sequence.communicator},
          {kOperation, static_cast<std::uint64_t>(sequence.operation)},
          {kCalls, enqueued},
          {kPeerPlusOne, stored(sequence.peer + 1)}},
         output);
}

void encode(const Recording::Stall& stall, std::string& output) {
  for (const Recording::Call& call : stall.pending) append_call(kPendingCall, call, output);
  append(kStall, {{kLength, stored_time(stall.length)}}, output);
}

void encode(std::uint64_t id, const Recording::Link& link, std::string& output) {
  append(kLink,
         {{kId, id},
          {kHash, link.communicator_hash},
          {kPeerRankPlusOne, plus_one(link.peer_rank)},
          {kDelivered, link.delivered.count},
          {kBusy, stored_time(link.busy)}},
         output, {{kNic, link.nic}, {kPeerNic, link.peer_nic}, {kPeerHost, link.peer_host}});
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
  std::vector<Recording::Call> pending;
  pbf_reader records(content.data() + line_end + 1, content.size() - line_end - 1);
  try {
    while (records.next()) {
      const protozero::pbf_tag_type kind = records.tag();
      if (!records.has_wire_type(pbf_wire_type::length_delimited))
        throw protozero::unknown_pbf_wire_type_exception();
      read_record(kind, Record(records.get_message()), recording, pending);
    }
  } catch (const protozero::end_of_buffer_exception&) {
    recording.is_cut_short = true;
  } catch (const protozero::exception&) {
    throw InputError({file}, fmt::format("is damaged at byte {}", content.size() - records.length()));
  }
  return recording;
}

}  // namespace echelon
