#include "tests/standin/debug_info.h"

#include <dwarf.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

namespace echelon::standin {
namespace {

template <typename Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int more = dwarf_child(&parent, &child); more == 0; more = dwarf_siblingof(&child, &child))
    visit(child);
}

std::optional<Dwarf_Word> number(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

void add_members(Dwarf_Die type, const std::string& prefix, std::size_t base_bit, Layout& layout) {
  for_each_child(type, [&](Dwarf_Die member) {
    if (dwarf_tag(&member) != DW_TAG_member) return;
    Dwarf_Attribute attribute;
    Dwarf_Die inner;
    dwarf_peel_type(dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), &inner), &inner);
    Dwarf_Word bytes = 0;
    dwarf_aggregate_size(&inner, &bytes);

    const std::size_t bits = number(member, DW_AT_bit_size).value_or(8 * bytes);
    std::size_t bit = base_bit + 8 * number(member, DW_AT_data_member_location).value_or(0) +
                      number(member, DW_AT_data_bit_offset).value_or(0);
    // DWARF 4 counts a bit-field from the most significant end of its storage.
    if (const auto from_top = number(member, DW_AT_bit_offset)) bit += 8 * bytes - *from_top - bits;

    const char* name = dwarf_diename(&member);
    if (name != nullptr) layout.members[prefix + name] = {bit, bits};
    if (dwarf_tag(&inner) == DW_TAG_structure_type || dwarf_tag(&inner) == DW_TAG_union_type) {
      add_members(inner, name != nullptr ? prefix + name + "." : prefix, bit, layout);
    }
  });
}

}  // namespace

std::uint64_t Member::read(const void* object) const {
  std::uint64_t value = 0;
  const std::size_t skip = first_bit % 8;
  if (skip + bits > 64) throw std::logic_error("the member is not a number");
  std::memcpy(&value, static_cast<const std::byte*>(object) + offset(), (skip + bits + 7) / 8);
  return bits == 64 ? value : value >> skip & ((std::uint64_t{1} << bits) - 1);
}

const Member& Layout::operator[](const std::string& member) const {
  const auto found = members.find(member);
  if (found == members.end()) throw std::runtime_error(name + " has no member " + member);
  return found->second;
}

DebugInfo::DebugInfo(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)), dwarf_(dwarf_begin(descriptor_, DWARF_C_READ)) {
  if (dwarf_ == nullptr) throw std::runtime_error(path + " cannot be read or has no debug information");
}

DebugInfo::~DebugInfo() {
  dwarf_end(dwarf_);
  close(descriptor_);
}

std::map<std::string, DebugInfo::Symbol> DebugInfo::symbols_starting(const std::string& prefix) const {
  Elf* elf = dwarf_getelf(dwarf_);
  std::map<std::string, Symbol> found;
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header)->sh_type != SHT_SYMTAB) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const std::string_view name = elf_strptr(elf, header.sh_link, symbol.st_name);
      if (symbol.st_value == 0 || !name.starts_with(prefix)) continue;
      found[std::string(name)] = {symbol.st_value, symbol.st_size, GELF_ST_TYPE(symbol.st_info) == STT_FUNC};
    }
  }
  return found;
}

std::optional<Dwarf_Die> DebugInfo::find_type(const std::string& name) {
  while (!types_.contains(name)) {
    Dwarf_Off following = 0;
    std::size_t header_size = 0;
    Dwarf_Die unit;
    if (dwarf_nextcu(dwarf_, next_unit_, &following, &header_size, nullptr, nullptr, nullptr) != 0)
      return std::nullopt;
    dwarf_offdie(dwarf_, next_unit_ + header_size, &unit);
    next_unit_ = following;
    for_each_child(unit, [&](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      if (tag != DW_TAG_structure_type && tag != DW_TAG_typedef && tag != DW_TAG_enumeration_type) return;
      const char* type_name = dwarf_diename(&die);
      if (type_name == nullptr || std::strncmp(type_name, "nccl", 4) != 0) return;
      Dwarf_Die defined;
      if (dwarf_peel_type(&die, &defined) == 0 && dwarf_bytesize(&defined) > 0)
        types_.emplace(type_name, defined);
    });
  }
  return types_.at(name);
}

std::optional<Layout> DebugInfo::find_layout(const std::string& type) {
  auto die = find_type(type);
  if (!die) return std::nullopt;
  Layout layout{type, static_cast<std::size_t>(dwarf_bytesize(&*die))};
  add_members(*die, "", 0, layout);
  return layout;
}

Layout DebugInfo::layout(const std::string& type) {
  auto found = find_layout(type);
  if (!found) throw std::runtime_error("the debug information has no " + type);
  return *found;
}

std::map<std::string, int> DebugInfo::enumerators(const std::string& type) {
  std::map<std::string, int> values;
  for_each_child(find_type(type).value(), [&](Dwarf_Die entry) {
    values[dwarf_diename(&entry)] = static_cast<int>(number(entry, DW_AT_const_value).value());
  });
  return values;
}

}  // namespace echelon::standin
