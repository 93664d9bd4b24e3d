#pragma once

#include "diagnose/answer.h"
#include "failure/figures.h"
#include "report/page.h"

namespace onpar::diagnose {

/// How the jobs of both sides ended, and the goodput of a campaign.
void judge_failures(const Request& request, const Sides& sides, Judged& judged);

void add_failure(const failure::Failure& failure, report::Page& page);
void add_goodput(const failure::Goodput& goodput, std::string_view currency, report::Page& page);

}  // namespace onpar::diagnose
