#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

struct ChakraNode {
  enum class Type { invalid, metadata, load, store, compute, send, receive, collective };

  std::uint64_t id = 0;
  std::string_view name;
  Type type = Type::invalid;
  bool on_host = false;
  std::uint32_t end_of_data = 0;  ///< Its dependencies follow those of the node before it.
  std::uint32_t end_of_control = 0;
  double duration = 0;  ///< Seconds.
  std::uint64_t operations = 0;
  std::uint64_t memory_traffic = 0;
  std::int64_t stream = 0;
  std::int64_t thread = 0;
  std::uint32_t exchange = 0;  ///< For a send, a receive or a collective: indexes the file's.
};

struct ChakraExchange {
  std::optional<std::int64_t> collective;
  std::optional<std::int64_t> size;
  std::optional<std::int64_t> peer;
  std::int64_t tag = 0;
  std::string group;
  std::vector<bool> dimensions;
};

/// One rank's execution trace, as it stands in the file. It points into the content that it was read from.
struct ChakraFile {
  std::string_view schema;
  std::vector<ChakraNode> nodes;
  std::vector<ChakraExchange> exchanges;
  std::vector<std::uint64_t> data_dependencies;
  std::vector<std::uint64_t> control_dependencies;
  std::string_view group_list;  ///< The inputs of PyTorch's node that lists its process groups.
  /// By node id: PyTorch's input and output splits of an all-to-all, as two printed lists.
  std::map<std::uint64_t, std::pair<std::string_view, std::string_view>> splits;
};

/// Throws InputError.
ChakraFile decode_chakra(std::string_view content, const std::string& file);

}  // namespace echelon
