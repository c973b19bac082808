#pragma once

#include <elfutils/libdw.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace echelon::standin {

/// Where a member lies in its struct.
struct Member {
  std::size_t first_bit = 0;
  std::size_t bits = 0;

  std::size_t offset() const { return first_bit / 8; }
  std::size_t size() const { return bits / 8; }
  /// The value of an integer, pointer or bit-field member.
  std::uint64_t read(const void* object) const;
  template <typename T>
  T* pointer(const void* object) const {
    return reinterpret_cast<T*>(read(object));
  }
  std::byte* address(void* object) const { return static_cast<std::byte*>(object) + offset(); }
};

struct Layout {
  std::string name;
  std::size_t size = 0;
  std::map<std::string, Member> members;  ///< Nested ones as "outer.inner".

  const Member& operator[](const std::string& member) const;
};

/// The symbols and DWARF types of a shared library.
class DebugInfo {
 public:
  explicit DebugInfo(const std::string& path);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;
  ~DebugInfo();

  struct Symbol {
    std::uint64_t address;
    std::uint64_t size;
    bool is_function;
  };
  /// Local ones too.
  std::map<std::string, Symbol> symbols_starting(const std::string& prefix) const;

  std::optional<Layout> find_layout(const std::string& type);
  Layout layout(const std::string& type);
  std::map<std::string, int> enumerators(const std::string& type);

 private:
  std::optional<Dwarf_Die> find_type(const std::string& name);

  int descriptor_;
  Dwarf* dwarf_;
  std::map<std::string, Dwarf_Die> types_;
  Dwarf_Off next_unit_ = 0;  // Units are indexed only as far as a search needs.
};

}  // namespace echelon::standin
