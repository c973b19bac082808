#include "base/input_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/input_error.h"

namespace echelon {
namespace {

FilesRead* current_files_read = nullptr;

}  // namespace

FilesRead::FilesRead() { current_files_read = this; }

FilesRead::~FilesRead() { current_files_read = nullptr; }

void FilesRead::note(const std::filesystem::path& file) {
  if (current_files_read == nullptr) return;
  const std::lock_guard lock(current_files_read->mutex_);
  current_files_read->files_.insert(file);
}

bool FilesRead::contains(const std::filesystem::path& file) const {
  std::error_code absent;
  return std::filesystem::is_regular_file(file, absent) && std::ranges::any_of(files_, [&](const auto& read) {
           return std::filesystem::equivalent(read, file, absent);
         });
}

std::string read_input_file(const std::filesystem::path& path, Bytes limit) {
  const SourceLine where{path.string()};
  const auto unreadable = [&] {
    return InputError(where, "cannot be read: " + std::generic_category().message(errno));
  };
  const auto too_large = [&] { return InputError(where, "is larger than the limit of " + to_string(limit)); };

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable();
  FilesRead::note(path);
  std::error_code unsized;  // Pipes have no size, so the loop checks the limit as well.
  if (const auto size = std::filesystem::file_size(path, unsized); !unsized && size > limit.count) {
    throw too_large();
  }
  std::string content;
  std::array<char, 16384> block{};
  while (const std::size_t length = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), length);
    if (content.size() > limit.count) throw too_large();
  }
  if (std::ferror(file.get()) != 0) throw unreadable();
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
  return content;
}

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    if (entry.is_regular_file(ignored) && !entry.path().filename().string().starts_with('.'))
      files.push_back(folder / entry.path().filename());
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace echelon
