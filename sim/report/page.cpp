#include "sim/report/page.h"

#include <fmt/core.h>

#include "sim/report/page_parts.h"

namespace echelon::sim {

std::string page_of(const Json& data) {
  // Nothing in the data may close the script element that holds it.
  std::string embedded;
  for (const char letter : to_line(data)) letter == '<' ? embedded += "\\u003c" : embedded += letter;
  return fmt::format(
      fmt::runtime(kPageHtml), fmt::arg("style", kPageStyle), fmt::arg("data", embedded),
      fmt::arg("script", std::string(kPageScript) + (data["panels"].empty() ? "" : kTimelinesScript)));
}

}  // namespace echelon::sim
