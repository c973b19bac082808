#pragma once

#include <map>

#include "scheduler/messages/report.h"
#include "workload/scenario/scenario.h"

namespace echelon::cluster {

/// A job's reports, by the names of their hosts.
using JobReports = std::map<std::string, std::vector<Report>>;

/// The job as it was declared, or else as its ranks saw it. Throws InputError, as while some have yet to
/// report.
Job job_from(const std::string& name, const JobReports& reports, const Topology& topology,
             const ScenarioOptions& options = {});

}  // namespace echelon::cluster
