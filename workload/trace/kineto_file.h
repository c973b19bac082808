#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

/// What an event's arguments say about a communication. Anything may be missing.
struct KinetoComm {
  std::string_view collective;
  std::string_view type;
  std::optional<double> elements;
  std::optional<double> output_elements;
  std::string_view input_splits;  ///< These two are printed lists, as `ranks` is.
  std::string_view output_splits;
  std::optional<double> input_bytes;  ///< From the shapes and types of its inputs.
  std::string_view group;
  std::string_view ranks;  ///< A printed list, perhaps cut short.
  int group_size = 0;
  int first_rank = -1;
  int rank_stride = 0;
  int peer = -1;
};

/// Times are in microseconds.
struct KinetoEvent {
  static constexpr std::uint32_t kNoComm = UINT32_MAX;

  std::string_view name;
  double start = 0;
  double end = 0;
  std::int64_t lane = 0;  ///< A host thread, or a device's stream.
  std::int64_t correlation = -1;
  std::uint32_t comm = kNoComm;
  bool is_kernel = false;
};

/// `stream` waits for what `awaited` held at the host call `record`.
struct KinetoStreamWait {
  std::int64_t correlation;
  std::int64_t stream;
  std::int64_t awaited;
  std::int64_t record;
};

/// The events of one rank's profile that a replay needs, in the file's order.
struct KinetoFile {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::map<std::string_view, std::vector<int>> groups;
  std::string_view gpu;
  double base_time = 0;  ///< Seconds.
  std::size_t event_count = 0;
  bool repaired = false;

  std::vector<KinetoEvent> device_work;
  std::vector<KinetoEvent> host_calls;  ///< To CUDA.
  std::vector<KinetoEvent> host_comms;  ///< Operators and annotations around communication.
  std::vector<KinetoEvent> steps;
  std::vector<KinetoStreamWait> stream_waits;
  std::vector<KinetoComm> comms;

  std::shared_ptr<void> storage;  ///< Of all the text above.
};

/// Throws InputError.
KinetoFile parse_kineto(std::string content, const std::string& file);

}  // namespace echelon
