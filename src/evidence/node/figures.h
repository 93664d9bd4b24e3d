#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/fields.h"

// What the result of an audit stores.
namespace onpar::node {

/// What tells a node's devices from others, and how many errors they have counted.
struct Devices {
  std::map<std::string, std::string> gpu_ids;
  std::set<std::string> counted;
  std::map<std::string, std::map<std::string, std::optional<int64_t>>> counters;

  ONPAR_FIELDS(gpu_ids | described_as("A digest of each GPU's UUID."),
               counted | described_as("The devices whose counters were read."),
               counters | described_as("By counter and device. A count of 0 is left out, and null is not known."))
};

struct NodeFigures {
  std::string name;
  std::optional<int64_t> cpus;
  std::optional<int64_t> gpus;
  std::string chip;
  std::string platform;
  std::string taken_at;
  std::vector<std::string> fail;  ///< The ids of checks, as are the next two.
  std::vector<std::string> warn;
  std::vector<std::string> unknown;
  int64_t snapshots = 1;
  std::map<std::string, std::optional<std::string>> settings;
  Devices devices;

  ONPAR_FIELDS(name | must_exist, cpus | must_exist, gpus | must_exist, chip | null_if_empty, platform,
               taken_at | null_if_empty, fail, warn, unknown,
               snapshots | described_as("At how many dates it was seen."),
               settings | described_as("Those that differ from the fleet's. Null is not known."), devices | flattened)
};

/// What became of one node between two dates.
struct NodeChange {
  enum class Kind { absent, added, gpu_swapped, counter, setting };

  std::string node;
  Kind kind = Kind::setting;
  std::string device;
  std::string name;  ///< Of the setting or the counter.
  std::string older;
  std::string newer;
  std::optional<int64_t> growth;
  std::string from;
  std::string to;

  ONPAR_FIELDS(node | must_exist, kind | must_exist, device | if_set, name | if_set, older | as_key("old") | if_set,
               newer | as_key("new") | if_set, growth | if_set | described_as("At least this, if it was reset."),
               from | null_if_empty, to | null_if_empty)
};
ONPAR_NAMES(NodeChange::Kind, "absent", "added", "gpu-swapped", "counter", "setting")

struct NodeToDrain {
  std::string node;
  std::vector<std::string> checks;
  std::string slurm;  ///< The command, as is the next. Empty if the evidence does not name the host.
  std::string kubernetes;

  ONPAR_FIELDS(node | must_exist, checks, slurm | null_if_empty, kubernetes | null_if_empty)
};

/// Each check counts once, with the worst status that it has on any node.
struct LayerCounts {
  std::string name;
  int64_t fail = 0;
  int64_t warn = 0;
  int64_t unknown = 0;
  int64_t pass = 0;
  int64_t not_applicable = 0;

  ONPAR_FIELDS(name, fail, warn, unknown, pass, not_applicable)
};

/// Shell commands that put one finding right on some nodes, and those that take them back.
struct ShellFix {
  std::string id;
  std::string summary;
  std::vector<std::string> nodes;
  std::vector<std::string> apply;
  std::vector<std::string> undo;

  ONPAR_FIELDS(id, summary, nodes, apply, undo)
};

struct Figures {
  std::vector<NodeFigures> nodes;
  std::optional<std::string> reference;
  std::vector<LayerCounts> layers;
  std::vector<std::string> required;
  std::vector<std::string> unmet;
  std::set<std::string> root_would_add;
  std::vector<ShellFix> fixes;
  std::vector<NodeToDrain> drain;
  std::vector<NodeChange> changes;
  std::map<std::string, std::string> settings;

  ONPAR_FIELDS(nodes | must_exist, reference | described_as("The name of the node that the others were held against."),
               layers, required, unmet | described_as("The required checks that could not run."), root_would_add, fixes,
               drain, changes | described_as("Between snapshots of one node at several dates."),
               settings | described_as("Those that over half of the nodes share."))
};

}  // namespace onpar::node
