#include "bench/driver/plugin_library.h"

#include <dlfcn.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/settings.h"

namespace echelon::driver {
namespace {

std::mutex log_mutex;
std::function<void(abi::LogLevel, const std::string&)> log_listener;
thread_local std::string last_warning;

void write_log(abi::LogLevel level, unsigned long, const char*, int, const char* format, ...) {
  std::array<char, 2048> line{};
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);

  const bool warning = level == abi::LogLevel::warn;
  if (warning) last_warning = line.data();
  const std::string wanted = lowercase(plugin::environment("NCCL_DEBUG").value_or(""));
  const std::lock_guard lock(log_mutex);
  if (wanted == "info" || wanted == "trace" || (warning && wanted == "warn"))
    std::fprintf(stderr, "%s\n", line.data());
  if (log_listener) log_listener(level, line.data());
}

}  // namespace

void check(abi::Result result) {
  if (result != abi::Result::success) throw PluginError(result, last_warning);
}

abi::Logger logger() { return write_log; }

void listen_to_log(std::function<void(abi::LogLevel, const std::string&)> listener) {
  const std::lock_guard lock(log_mutex);
  log_listener = std::move(listener);
}

PluginLibrary::PluginLibrary(const std::filesystem::path& path)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw InputError(std::string("cannot load the plugin: ") + dlerror());
}

PluginLibrary::~PluginLibrary() { dlclose(handle_); }

void* PluginLibrary::symbol(const std::string& name) const {
  void* found = dlsym(handle_, name.c_str());
  if (found == nullptr) throw InputError("the plugin does not export " + name);
  return found;
}

}  // namespace echelon::driver
