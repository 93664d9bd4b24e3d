#pragma once

#include "accept/stages/stages.h"

namespace onpar::accept {

/// Whether the spec asks for the stage, and the cluster has what it tests.
bool is_due(Stage stage, const Campaign& campaign);

/// The result document, once the stages have run. It accounts for every node that lacks a result.
Json conclude(Campaign& campaign, Engine engine, const Launcher& launcher);

}  // namespace onpar::accept
