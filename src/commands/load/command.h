#pragma once

#include <array>
#include <string>
#include <vector>

#include "delivery/command.h"
#include "load/figures.h"
#include "report/page.h"

namespace onpar::load {

cli::Command load_command();

void view(const Report<Figures>& result, report::Page& page);
std::vector<Term> terms(const Report<Figures>& result);

/// The verdict and findings, and the figures of the run, for a node exporter's textfile collector.
std::string prometheus_text(const Report<Figures>& result);

/// In the order of Figures::latencies.
inline constexpr std::array<std::string_view, 4> latency_titles{"TTFT", "TPOT", "Gaps between chunks", "End to end"};

std::vector<report::Block> charts_against_load(const Figures& figures);
std::vector<report::Block> distribution_charts(const Figures& figures);
std::vector<report::Block> charts_over_time(const Figures& figures);

}  // namespace onpar::load
