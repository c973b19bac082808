#pragma once

// A job's plan goes to each host, and then to each rank, with only the transfers that they take part in.

#include <string_view>

#include "scheduler/plan/plan.h"

namespace echelon::cluster {

/// `part_of_rank` numbers the parts from 0, and is negative for a rank that needs none.
std::vector<JobPlan> split_plan(const JobPlan& plan, const std::vector<int>& part_of_rank);

/// A plan file, compressed by zlib, whose checksum also shows damage.
std::string pack(const Plan& plan);
/// Throws InputError. The result has one job.
Plan unpack_plan(std::string_view packed);

}  // namespace echelon::cluster
