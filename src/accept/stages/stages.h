// Each stage makes its jobs, hands them to the runner, and judges what the pack then holds. A node with no result is
// left uncovered in the ledger, and the runner knows why.
#pragma once

#include <string>
#include <vector>

#include "accept/explanations.h"
#include "accept/ledger.h"
#include "accept/runner.h"
#include "accept/yardsticks.h"
#include "base/json.h"

namespace onpar::accept {

/// What a node's snapshot says that it is made of.
struct Machine {
  std::string name;
  std::string platform;  ///< Nodes are compared only with those that share it. Empty if the node was not seen.
  std::string gpu;
  int64_t gpus = 0;
  std::vector<Rail> rails;
  std::string domain;  ///< Its NVLink domain, on a rack that has NVLink between nodes.
};

/// One run of a spec.
struct Campaign {
  const Spec& spec;
  const Yardsticks& yardsticks;
  const Pack& pack;
  Runner& runner;
  Ledger& ledger;
  std::vector<Machine> machines;
  Json figures = Json::object();
  Json environment = Json::object();
  std::vector<Input> inputs;
};

using Platform = std::vector<const Machine*>;

/// The commonest first. A node that was not seen goes with those, so that its return moves no other node's pairs.
std::vector<Platform> platforms_of(const Campaign& campaign);

/// Takes a snapshot of every node, since later stages need to know what it is. Judges it if the spec asks.
void survey(Campaign& campaign);

void test_nodes(Campaign& campaign);
void test_fabric(Campaign& campaign);
void test_storage(Campaign& campaign);
void run_workloads(Campaign& campaign);
void load_service(Campaign& campaign);

}  // namespace onpar::accept
