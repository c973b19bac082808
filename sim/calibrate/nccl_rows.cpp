#include "sim/calibrate/nccl_rows.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/text.h"
#include "workload/formats/terminal_text.h"

namespace echelon::sim {
namespace {

using RowWords = NcclRowFinder::Words;

constexpr std::size_t kResultWords = 4;
constexpr auto kElementTypes =
    std::to_array<std::string_view>({"int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float",
                                     "double", "bfloat16", "f8e", "fp8"});
constexpr auto kReductions = std::to_array<std::string_view>({"sum", "prod", "max", "min", "avg", "mulsum"});

bool begins_with_any(std::string_view word, std::span<const std::string_view> beginnings) {
  return std::ranges::any_of(beginnings,
                             [&](std::string_view beginning) { return word.starts_with(beginning); });
}

std::string_view leading_decimal(std::string_view word) {
  return word.substr(0, word.find_first_not_of("0123456789."));
}

std::size_t decimals_of(std::string_view word) {
  const std::size_t point = word.find('.');
  return point == std::string_view::npos ? 0 : word.size() - point - 1;
}

/// Two decimals, or one from 1,000 GB/s.
bool is_whole_bandwidth(std::string_view word) { return decimals_of(word) >= (word.find('.') < 4 ? 2U : 1U); }

/// The size, if a head begins here. A prefix may be joined to it.
std::optional<Bytes> size_at(RowWords words) {
  if (words.size() < 3 || !is_digit(words[0].back()) || !begins_with_any(words[2], kElementTypes))
    return std::nullopt;
  const auto size = parse_integer(words[0].substr(words[0].find_last_not_of("0123456789") + 1));
  const auto count = parse_integer(words[1]);
  if (!size || !count || *count < 0 || *size < *count ||
      static_cast<double>(*size) > NcclOutput::kLargestSize)
    return std::nullopt;
  return Bytes{static_cast<std::uint64_t>(*size)};
}

/// The count of wrong values shows that the three numbers before it are whole.
std::optional<NcclOutput::Row> with_results(NcclOutput::Row row, RowWords words) {
  if (words.size() < kResultWords || !(is_digit(words[3][0]) || words[3].starts_with("n/a")))
    return std::nullopt;
  row.time_us = parse_number(words[0]).value_or(-1);
  row.algbw = parse_number(words[1]).value_or(-1);
  row.busbw = parse_number(words[2]).value_or(-1);
  return row.is_consistent() ? std::optional(row) : std::nullopt;
}

}  // namespace

std::string_view leading_digits(std::string_view word) {
  return word.substr(0, word.find_first_not_of("0123456789"));
}

bool NcclOutput::Row::is_consistent() const {
  constexpr double kLongestTime = 1e10;
  constexpr double kRounding = 0.0051;  // Of two decimals.
  constexpr double kCoarsest = 0.055;   // From 10 s, a time has two digits.
  if (time_us <= 0 || time_us > kLongestTime || algbw < 0 || busbw < 0) return false;
  const double exact = static_cast<double>(size.count) / time_us / 1e3;
  return std::abs(algbw - exact) <= kRounding + exact * (kCoarsest + kRounding / std::max(time_us, 0.01));
}

std::size_t NcclRowFinder::read(Words words, const SourceLine& where, NcclOutput& output) {
  if (const std::optional<Bytes> size = size_at(words)) {
    finish(output);
    return size->count == 0 ? 3 : read_head(words, *size, where, output);
  }
  if (!open_) return 0;
  const Words next = words.first(std::min(words.size(), kResultWords));
  const auto completes = [&](std::vector<std::string_view> results, Words more) {
    results.insert(results.end(), more.begin(), more.end());
    // Away from its head, only the bandwidths' decimals set a result apart from numbers in other output.
    return results.size() >= kResultWords && is_whole_bandwidth(results[1]) &&
           is_whole_bandwidth(results[2]) && complete(results, output);
  };
  if (!begun_.empty()) {
    // A full buffer is written even in the middle of a number.
    const std::string joined = begun_.back() + std::string(words[0]);
    std::vector<std::string_view> mended(begun_.begin(), begun_.end() - 1);
    mended.push_back(joined);
    // The size checks a time and an algbw. The end of a busbw is known by the in-place results after it.
    const bool may_join = decimals_of(joined) <= 2 &&
                          (mended.size() < 3 || (words.size() > 2 && with_results(*open_, words.subspan(2))));
    if ((may_join && completes(mended, next.subspan(1))) || completes({begun_.begin(), begun_.end()}, next))
      return 1;
    // Any other results would be the in-place ones.
    if (begun_[0].find('.') != std::string::npos) return 0;
  }
  return completes({}, next) ? 1 : 0;
}

std::size_t NcclRowFinder::read_head(Words words, Bytes size, const SourceLine& where, NcclOutput& output) {
  if (output.rows.size() == NcclOutput::kMostRows)
    throw InputError(where, fmt::format("is above the limit of {} rows", NcclOutput::kMostRows));
  if (output.where.line == 0) output.where = where;
  open_ = NcclOutput::Row{.line = where.line, .size = size};
  begun_.clear();
  // Which of the reduction and the root there are depends on the version and the collective.
  std::size_t at = 3;
  const auto word = [&] { return at < words.size() ? words[at] : std::string_view(); };
  open_->reduces = begins_with_any(word(), kReductions);
  if (open_->reduces || word().starts_with("none")) ++at;
  const bool is_root = !leading_digits(word()).empty() && leading_digits(word()) == leading_decimal(word());
  open_->has_root = is_root;
  const std::size_t results = at + (is_root || word().starts_with("-1") ? 1 : 0);
  if (complete(words.subspan(results), output)) return results + kResultWords;
  // A long time has no decimals, so in a table with no roots it looks like one.
  open_->has_root = false;
  if (complete(words.subspan(at), output)) return at + kResultWords;
  open_->has_root = is_root;
  at = results;
  while (begun_.size() + 1 < kResultWords && !leading_digits(word()).empty()) {
    begun_.emplace_back(leading_decimal(word()));
    if (words[at++] != begun_.back()) break;
  }
  return at;
}

bool NcclRowFinder::complete(Words results, NcclOutput& output) {
  const std::optional<NcclOutput::Row> row = with_results(*open_, results);
  if (!row) return false;
  output.rows.push_back(*row);
  open_.reset();
  return true;
}

void NcclRowFinder::finish(NcclOutput& output) {
  if (open_) ++output.broken_rows;
  open_.reset();
}

}  // namespace echelon::sim
