#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "scheduler/plan/plan.h"

namespace echelon {

/// Plan files are JSON Lines: a header with the version, one record a line, and a closing record.
constexpr int kPlanFormatVersion = 2;  ///< Version 1 also gave each job a weight, which nothing used.

std::string serialize_plan(const Plan& plan);
/// Replaces the file in one step, so that a starting job never reads half a plan.
void save_plan(const Plan& plan, const std::filesystem::path& file);

/// Both throw InputError. Every index in the result is in range.
Plan parse_plan(std::string_view text, const std::string& file);
Plan load_plan(const std::filesystem::path& file);

/// A few words for logs, on a coordinator's plan for one job.
std::string describe(const Plan& plan);

}  // namespace echelon
