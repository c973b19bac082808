#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "base/daemon.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/parse_flag.h"
#include "power/nvml/nvml.h"

namespace echelon::cli {
namespace {

std::filesystem::path file_for(const TelemetryOptions& options, const Nvml::Metric& metric, int gpu) {
  return std::filesystem::path(options.folder) /
         fmt::format("{}_{}.csv", metric.name, options.first_rank + gpu);
}

/// By GPU and metric. It makes none if any is there already.
std::vector<std::vector<Descriptor>> make_files(const TelemetryOptions& options, int gpus) {
  std::error_code ignored;
  std::filesystem::create_directories(options.folder, ignored);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    for (const Nvml::Metric& metric : Nvml::metrics()) {
      if (std::filesystem::exists(file_for(options, metric, gpu), ignored))
        throw InputError({file_for(options, metric, gpu)},
                         "exists already; give another folder, or another --first-rank");
    }
  }
  std::vector<std::vector<Descriptor>> files(gpus);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    for (const Nvml::Metric& metric : Nvml::metrics()) {
      const std::filesystem::path file = file_for(options, metric, gpu);
      if (!files[gpu].emplace_back(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)))
        throw InputError({file}, std::strerror(errno));
    }
  }
  return files;
}

/// Each row is one write, so that a kill leaves whole rows. Returns an errno.
int sample(const Nvml& nvml, int gpu, const std::vector<Descriptor>& files) {
  for (std::size_t index = 0; index < files.size(); ++index) {
    const double value = nvml.read(Nvml::metrics()[index], gpu).value_or(-1);
    const std::string row = fmt::format("{:.3f},{}\n", time_of_day().count(), value);
    if (const auto written = write(*files[index], row.data(), row.size()); written != std::ssize(row))
      return written < 0 ? errno : ENOSPC;
  }
  return 0;
}

}  // namespace

int run_telemetry(const TelemetryOptions& options) {
  const Seconds interval = parse_flag("--interval", parse_time, options.interval);
  if (interval < Seconds{0.001} || interval > Seconds{60})
    throw InputError({"--interval"}, "must be from 1ms to 60s");
  const Seconds duration =
      options.duration ? parse_flag("--duration", parse_time, *options.duration) : Seconds::max();
  const Nvml nvml;
  const auto files = make_files(options, nvml.count());
  stop_on_signals();
  say(fmt::format("Sampling {} into {}, until {}.", counted(nvml.count(), "GPU"), options.folder,
                  options.duration ? to_string(duration) + " have passed" : "Ctrl-C"));
  const Nanoseconds began = now();
  std::atomic<int> failure = 0;
  // A thread each, as NVML takes 20 ms over a PCIe throughput.
  std::vector<std::jthread> samplers(nvml.count());
  for (int gpu = 0; gpu < nvml.count(); ++gpu) {
    samplers[gpu] = std::jthread([&, gpu] {
      for (Seconds due{0}; due <= duration && failure == 0 && !is_stopping();) {
        if (const int error = sample(nvml, gpu, files[gpu])) failure = error;
        due = std::max<Seconds>(due + interval, now() - began);
        rest_until(began + to_nanoseconds(std::min(due, duration)));
      }
    });
  }
  samplers.clear();
  if (failure != 0) throw InputError({options.folder}, std::strerror(failure));
  return 0;
}

}  // namespace echelon::cli
