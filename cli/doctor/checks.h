#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace echelon::cli {

struct Finding {
  enum class Level { ok, warning, problem };

  std::string subject;
  std::string text;
  Level level = Level::ok;
  std::string remedy;
};

class Findings : public std::vector<Finding> {
 public:
  void ok(const std::string& subject, const std::string& text) { push_back({subject, text}); }
  /// A job will run, but perhaps not as its owner expects.
  void warning(const std::string& subject, const std::string& text, const std::string& remedy) {
    push_back({subject, text, Finding::Level::warning, remedy});
  }
  void problem(const std::string& subject, const std::string& text, const std::string& remedy) {
    push_back({subject, text, Finding::Level::problem, remedy});
  }
};

/// Sets the variables of NCCL's configuration files, as NCCL will. Call it before the checks.
void apply_nccl_files(Findings& findings);
/// With no path, it looks where PyTorch would, and then where the loader does.
void check_nccl(const std::string& chosen, Findings& findings);
void check_other_plugins(Findings& findings);
/// False if the plugin would refuse to start.
bool check_variables(Findings& findings);
void check_rdma(Findings& findings);
void check_descriptors(Findings& findings);
void check_shared_memory(Findings& findings);
/// Starts it in a child process, and has each device send to itself.
void check_plugin(const std::filesystem::path& library, Findings& findings);

}  // namespace echelon::cli
