#pragma once

#include "sim/diagnose/diagnosis.h"
#include "sim/report/json.h"

namespace echelon::sim {

/// What `echelon diagnose` found in one folder.
struct DiagnosisReport {
  std::string folder;
  std::vector<Diagnosis> jobs;
  std::vector<std::string> notes;

  std::string text() const;
  Json json() const;
  std::string page() const;
};

}  // namespace echelon::sim
