#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "report/html/markup.h"
#include "report/summary.h"

namespace onpar::report::html {

/// What is particular to one command in a report. Both parts see only the result document, which came from a file and
/// may lack any key. The verdict, the findings and the inputs are shown for every command alike.
struct View {
  Headline (*headline)(const Json& document);  ///< For the first screen, and for Markdown.
  Markup (*charts)(const Json& document);
};

/// The generic view for a command that has none of its own.
View view_of(std::string_view command);

View accept_view();
View audit_view();
View bench_view();
View diagnose_view();
View diff_view();
View load_view();
View plan_view();
View prove_view();
View tune_view();
View generic_view();

/// Any figures as lists and tables, with bars where rows share a measure.
Markup generic_figures(const Json& figures);

/// The nodes that were not cleared, and the bandwidth of the first few collectives, of one side of a result.
void add_fabric_figures(const Json& side, std::vector<KeyFigure>& figures);

/// Bandwidth by size and the maps of node pairs, from the `collectives` and `fabric` of each side. Any may be null.
Markup fabric_charts(const Json& run, const Json& reference, const Json& tuned);

}  // namespace onpar::report::html
