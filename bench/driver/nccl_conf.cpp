#include "bench/driver/nccl_conf.h"

#include <cstdlib>
#include <fstream>

#include "base/input_error.h"
#include "base/text.h"
#include "base/units.h"

namespace echelon::driver {
namespace {

constexpr std::size_t kLongestConfField = 1023;  // NCCL cuts names and values there.

const char* mistake_in(std::string_view name, std::string_view value) {
  constexpr auto kNowhere = std::string_view::npos;
  if (trim(name).starts_with('#')) return "";
  if (name.starts_with("\xef\xbb\xbf")) return "NCCL takes the byte-order mark as part of the name";
  if (name.find_first_of(" \t") != kNowhere)
    return "NCCL takes all that is before the = as the name, with any spaces or `export`";
  if (value.find('\r') != kNowhere) return "NCCL takes the carriage return as part of the value";
  if (trim(value) != value) return "NCCL takes the spaces as part of the value";
  if (value.starts_with('"') || value.starts_with('\'')) return "NCCL takes the quotes as part of the value";
  if (value.find(" #") != kNowhere || value.find("\t#") != kNowhere)
    return "NCCL takes the comment as part of the value";
  if (value.find('$') != kNowhere) return "NCCL does not expand variables";
  return value.size() > kLongestConfField ? "NCCL reads only the value's first 1,023 bytes" : "";
}

}  // namespace

std::vector<ConfLine> parse_nccl_conf(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return {{.number = 1, .mistake = "NCCL cannot read UTF-16"}};
  std::vector<ConfLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find('\0'));
    const std::size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string_view::npos) continue;
    const std::string_view name = line.substr(0, equals), value = line.substr(equals + 1);
    lines.push_back({number, std::string(name.substr(0, kLongestConfField)),
                     std::string(value.substr(0, kLongestConfField)), mistake_in(name, value)});
  }
  return lines;
}

std::vector<std::filesystem::path> nccl_conf_files() {
  std::vector<std::filesystem::path> files;
  if (const char* chosen = std::getenv("NCCL_CONF_FILE"); chosen != nullptr && *chosen != '\0') {
    files.emplace_back(chosen);
  } else if (const char* home = std::getenv("HOME")) {
    files.push_back(std::filesystem::path(home) / ".nccl.conf");
  }
  files.emplace_back("/etc/nccl.conf");
  return files;
}

std::optional<std::vector<ConfLine>> apply_nccl_conf(const std::filesystem::path& file) {
  constexpr Bytes kLargest{1'000'000};
  // read_input_file() would drop a byte-order mark, which NCCL keeps.
  std::ifstream stream(file, std::ios::binary);
  std::string text(kLargest.count + 1, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  if (!stream.is_open() || stream.bad()) return std::nullopt;
  if (text.size() > kLargest.count)
    throw InputError({file}, "is larger than the limit of " + to_string(kLargest));
  std::vector<ConfLine> lines = parse_nccl_conf(text);
  for (const ConfLine& line : lines) setenv(line.name.c_str(), line.value.c_str(), 0);
  return lines;
}

}  // namespace echelon::driver
