#pragma once

#include "sim/report/json.h"

namespace echelon::sim {

/// One file that draws the data with the scripts in page/. With no `panels`, it has no timelines.
std::string page_of(const Json& data);
/// A verdict over tables and plots, as page/document.js takes them.
std::string document_of(const Json& data);

}  // namespace echelon::sim
