#pragma once

#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>

#include "nccl-plugin/abi/common.h"

namespace echelon::driver {

/// A plugin call that did not succeed. The message is the warning that it logged.
class PluginError : public std::runtime_error {
 public:
  PluginError(abi::Result result, const std::string& message)
      : std::runtime_error(message), result_(result) {}
  abi::Result result() const { return result_; }

 private:
  abi::Result result_;
};

void check(abi::Result result);

/// The logger that plugins are given. Like NCCL's, it prints what NCCL_DEBUG asks for.
abi::Logger logger();
/// Also passes every line to `listener`, one call at a time.
void listen_to_log(std::function<void(abi::LogLevel, const std::string&)> listener);

/// A plugin's shared library, opened as NCCL opens it.
class PluginLibrary {
 public:
  explicit PluginLibrary(const std::filesystem::path& path);
  PluginLibrary(const PluginLibrary&) = delete;
  PluginLibrary& operator=(const PluginLibrary&) = delete;
  ~PluginLibrary();

  template <typename Table>
  const Table& table(const std::string& prefix, int version) const {
    return *static_cast<const Table*>(symbol(prefix + std::to_string(version)));
  }

 private:
  void* symbol(const std::string& name) const;

  void* handle_;
};

}  // namespace echelon::driver
