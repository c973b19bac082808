#include "sim/report/page.h"

#include <fmt/core.h>

#include "sim/report/page_parts.h"

namespace echelon::sim {

namespace {

std::string filled(const char* body, const std::string& script, const Json& data) {
  // Nothing in the data may close the script element that holds it.
  std::string embedded;
  for (const char letter : to_line(data)) letter == '<' ? embedded += "\\u003c" : embedded += letter;
  return fmt::format(fmt::runtime(kFrameHtml), fmt::arg("body", body), fmt::arg("style", kPageStyle),
                     fmt::arg("data", embedded), fmt::arg("script", kCommonScript + script));
}

}  // namespace

std::string page_of(const Json& data) {
  return filled(kPageHtml, std::string(kPageScript) + (data["panels"].empty() ? "" : kTimelinesScript), data);
}

std::string document_of(const Json& data) { return filled(kDocumentHtml, kDocumentScript, data); }

}  // namespace echelon::sim
