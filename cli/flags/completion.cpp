// Completion scripts, made from the commands' own declarations.

#include <fmt/core.h>

#include "base/text.h"
#include "cli/flags/flags.h"

namespace echelon::cli {
namespace {

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    std::ranges::transform(option->get_lnames(), std::back_inserter(flags),
                           [](const std::string& name) { return "--" + name; });
  }
  return flags;
}

std::string bash_script(const CLI::App& app) {
  std::vector<std::string> first_words = flags_of(app);
  std::string cases;
  for (const CLI::App* command : app.get_subcommands({})) {
    first_words.push_back(command->get_name());
    cases += fmt::format("    {}) words='{}' ;;\n", command->get_name(), join(flags_of(*command), " "));
  }
  return fmt::format(R"sh(_echelon() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} words=
  [[ $typed == -* ]] && case ${{COMP_WORDS[1]}} in
{}  esac
  [ "$COMP_CWORD" = 1 ] && words='{}'
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _echelon echelon
)sh",
                     cases, join(first_words, " "));
}

std::string fish_script(const CLI::App& app) {
  std::string script;
  for (const CLI::App* command : app.get_subcommands({})) {
    script += fmt::format("complete -c echelon -n __fish_use_subcommand -f -a {}\n", command->get_name());
    for (const std::string& flag : flags_of(*command))
      script += fmt::format("complete -c echelon -n '__fish_seen_subcommand_from {}' -l {}\n",
                            command->get_name(), flag.substr(2));
  }
  return script;
}

}  // namespace

void add_completion(CLI::App& app, Status& status) {
  CLI::App* completion = app.add_subcommand("completion", "Print a script that completes commands and flags");
  const CLI::Option* shell =
      completion->add_option("SHELL")->required()->check(CLI::IsMember({"bash", "zsh", "fish"}));
  completion->footer("Example:\n  source <(echelon completion bash)");
  completion->callback([&app, &status, shell] {
    const auto name = shell->as<std::string>();
    if (name == "zsh") fmt::print("autoload -U +X compinit bashcompinit && compinit && bashcompinit\n");
    fmt::print("{}", name == "fish" ? fish_script(app) : bash_script(app));
    status = 0;
  });
}

}  // namespace echelon::cli
