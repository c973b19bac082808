#include "workload/trace/packed_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/units.h"

namespace echelon {
namespace {

constexpr Bytes kLargestFile{4'000'000'000};  // simdjson's limit.
/// Profiler traces pack about 20 to 1, and gzip can reach 1,000 to 1. Small files may pack as they like.
constexpr std::size_t kMostExpansion = 200;
constexpr std::size_t kAlwaysAllowed = 32 << 20;
constexpr std::size_t kBlock = 1 << 16;

std::string read_up_to(const std::filesystem::path& path, std::size_t wanted) {
  const SourceLine where{path.string()};
  const auto unreadable = [&] {
    return InputError(where, "cannot be read: " + std::generic_category().message(errno));
  };
  const auto too_large = [&] {
    return InputError(where, "is larger than the limit of " + to_string(kLargestFile));
  };
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw unreadable();
  if (wanted > kBlock) FilesRead::note(path);  // A glance at its head does not make a file an input.

  std::string content;
  std::error_code unsized;
  if (const auto size = std::filesystem::file_size(path, unsized); !unsized && wanted > kBlock) {
    if (size > kLargestFile.count) throw too_large();
    content.reserve(size + kBlock + kFilePadding);
  }
  for (int length = 1; length > 0 && content.size() < wanted;) {
    const std::size_t held = content.size();
    content.resize(held + kBlock);
    length = gzread(file.get(), &content[held], kBlock);
    content.resize(held + std::max(length, 0));
    if (content.size() > kLargestFile.count) throw too_large();
    if (content.size() > kAlwaysAllowed && gzdirect(file.get()) == 0 &&
        content.size() / kMostExpansion > static_cast<std::size_t>(gzoffset(file.get()))) {
      throw InputError(where, fmt::format("unpacks to more than {} times its size, which is the limit; if it "
                                          "is a real trace, gunzip it first",
                                          kMostExpansion));
    }
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) throw unreadable();
  if (status == Z_BUF_ERROR) throw InputError(where, "is a gzip file that was cut short; copy it again");
  if (status != Z_OK) throw InputError(where, "is a damaged gzip file; copy it again");
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
  return content;
}

}  // namespace

std::string read_packed_file(const std::filesystem::path& path) { return read_up_to(path, SIZE_MAX); }
std::string read_packed_head(const std::filesystem::path& path) { return read_up_to(path, kBlock); }

}  // namespace echelon
