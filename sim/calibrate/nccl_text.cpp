// The text that nccl-tests prints. Each kind of line is known by its words, wherever in a line they begin.

#include <fmt/core.h>

#include <utility>

#include "base/text.h"
#include "sim/calibrate/nccl_rows.h"
#include "workload/formats/terminal_text.h"
#include "workload/job/task.h"

namespace echelon::sim {
namespace {

class NcclTextReader {
 public:
  explicit NcclTextReader(const std::string& file) : where_{file} {}

  std::vector<NcclOutput> read(std::string_view text) && {
    for_each_line(text, [&](std::string_view line, int number) {
      where_.line = number;
      read_line(line);
    });
    end_table();
    return std::move(outputs_);
  }

 private:
  using Words = NcclRowFinder::Words;

  void read_line(std::string_view line) {
    const std::string lower = lowercase(without_prefix(line));
    const std::vector<std::string_view> words = words_of(lower, " \t#|");
    for (std::size_t at = 0; at < words.size();) {
      const Words rest = Words(words).subspan(at);
      if (read_heading(rest)) learn_prefix(line);
      note_command(rest[0]);
      at += std::max<std::size_t>(rows_.read(rest, where_, output_), 1);
    }
  }

  /// A launcher may label each buffer that it forwards, and not each line, so its label can split a word.
  /// The label is what stands before the # of a heading.
  void learn_prefix(std::string_view line) {
    constexpr std::size_t kLongestPrefix = 256;
    const std::size_t end = line.find('#');
    if (end > kLongestPrefix) return;
    const std::string_view prefix = line.substr(0, end);
    // Only one with a mark that no row has can be taken out safely.
    if (prefix.find_first_of(":[<") != std::string_view::npos)
      prefix_ = prefix.substr(prefix.find_first_not_of(" \t"));
  }

  std::string without_prefix(std::string_view line) const {
    std::string kept;
    for (std::size_t at = 0; !prefix_.empty() && (at = line.find(prefix_)) != std::string_view::npos;) {
      kept += line.substr(0, at);
      line.remove_prefix(at + prefix_.size());
    }
    return kept.append(line);
  }

  bool read_heading(Words words) {
    if (words.size() < 4) return false;
    if (words[0] == "rank") return read_rank(words);
    if (words[0] == "size" && words[1] == "count" && words[2] == "type") {
      end_table();
      const Words names = words.first(std::min<std::size_t>(words.size(), 6));
      output_.has_cpu_times = std::ranges::count(names, "cputime") > 0;
    } else if (words[0] == "collective" && words[1] == "test" && words[2] == "starting:") {
      end_table();
      output_.program = words[3].substr(0, words[3].find_first_of("\\\""));
    } else if (words[0] == "nthread" && words[2] == "ngpus") {
      end_table();
      has_restarted_ = !output_.ranks.empty();
    } else {
      return false;
    }
    return true;
  }

  /// "Rank 3 Group 0 Pid 77 on HOST device 3". Old versions have no group.
  bool read_rank(Words words) {
    const auto count_in = [](std::string_view word) {
      const auto number = parse_integer(leading_digits(word)).value_or(-1);
      return number < kMostRanks ? static_cast<int>(number) : -1;
    };
    const bool has_group = words[2] == "group";
    const std::size_t on = has_group ? 6 : 4;
    if (words.size() < on + 4 || words[on] != "on" || words[on + 2] != "device") return false;
    // A colour of the split is any int, and only its equality to others matters.
    NcclOutput::Rank rank{count_in(words[1]),
                          has_group ? static_cast<int>(parse_integer(words[3]).value_or(0)) : 0,
                          std::string(words[on + 1]), count_in(words[on + 3])};
    if (rank.number < 0 || rank.device < 0) return false;
    end_table();
    if (std::exchange(has_restarted_, false)) output_.replaced = std::exchange(output_.ranks, {}).front();
    if (output_.ranks.size() == kMostRanks)
      throw InputError(where_, fmt::format("is above the limit of {} ranks", kMostRanks));
    output_.ranks.push_back(std::move(rank));
    return true;
  }

  /// A job's script often echoes its command, and old versions do not name themselves.
  void note_command(std::string_view word) {
    constexpr std::size_t kEnough = 2;
    if (!word.ends_with("_perf") || commands_.size() == kEnough) return;
    const std::string program(word.substr(word.rfind('/') + 1));
    if (std::ranges::count(commands_, program) == 0) commands_.push_back(program);
  }

  /// Nothing happens between the headings of one run.
  void end_table() {
    rows_.finish(output_);
    if (!output_.rows.empty() || output_.broken_rows > 0) {
      outputs_.push_back(std::exchange(output_, {}));
      has_restarted_ = false;
    }
    if (!commands_.empty()) output_.commands = std::exchange(commands_, {});
  }

  SourceLine where_;
  std::string prefix_;
  NcclRowFinder rows_;
  NcclOutput output_;
  std::vector<NcclOutput> outputs_;
  std::vector<std::string> commands_;  // Since the last heading.
  bool has_restarted_ = false;         // After a list of ranks, and before any row.
};

}  // namespace

std::vector<NcclOutput> read_nccl_text(std::string_view text, const std::string& file) {
  return NcclTextReader(file).read(text);
}

}  // namespace echelon::sim
