#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "node/rule.h"
#include "node/rules/logged_errors.h"

namespace onpar::node {
namespace {

bool is_roce(const Port& port) { return port.link_layer().is("Ethernet"); }

bool on_one_card(const Port& first, const Port& second) {
  if (first.adapter.name() == second.adapter.name()) return true;
  return first.pci != nullptr && second.pci != nullptr &&
         before_any(first.pci->address, ".") == before_any(second.pci->address, ".");
}

/// A port that was never cabled: every GPU has a rail without it, or each card uses only its other port.
bool seems_unwired(const Node& node, const Port& port) {
  if (!node.site.rails.empty() || !port.state().is("DOWN") || *port.facts.number("counters/link_downed") > 0)
    return false;
  const auto active = std::ranges::count_if(node.rails, &Port::is_active);
  if (active >= (node.gpus.empty() ? 8 : std::ssize(node.gpus))) return true;
  return std::ranges::all_of(node.rails, [&](const Port& rail) {
    return std::ranges::count_if(node.rails,
                                 [&](const Port& other) { return other.is_active() && on_one_card(rail, other); }) == 1;
  });
}

Judgement state_of(const Node& node, const Port& port) {
  const Text state = port.state();
  if (!state) return unknown(state);
  if (*state == "ACTIVE") return pass("Every compute port is active.", {state});
  if (seems_unwired(node, port)) return not_applicable("The port seems to be unwired.");
  const bool is_needed = !node.site.rails.empty() || *port.facts.number("counters/link_downed") > 0 ||
                         (node.rails.size() >= 4 && std::ssize(node.rails) == node.gpu_count.value_or(8));
  return {is_needed ? Status::fail : Status::warn,
          fmt::format("The port is {}, not ACTIVE.", *state),
          {state, port.facts.text("phys_state")}};
}

Judgements port_state(const Node& node) {
  Judgements all = judge_rails(node, state_of);
  if (node.ports.empty() && !node.facts.number(rdma_folder)) return all;
  for (const std::string& name : node.site.rails) {
    const auto is_it = [&](const Port& rail) { return rail.label == name || rail.adapter.name() == name; };
    if (std::ranges::none_of(node.rails, is_it))
      all.push_back(fail("The expected rail is not there.", {(node.facts / rdma_folder).text(name)}).about(name));
  }
  // An adapter that has left the bus leaves no port to be down.
  if (node.site.rails.empty() && node.gpu_count == 8 && node.rails.size() == 7 && !node.is_confined) {
    all.push_back(warn("There are 7 compute ports for 8 GPUs.", {node.facts.text(rdma_folder)}));
  }
  return all;
}

Judgement port_rate(const Node& node, const Port& port) {
  if (port.state() && !port.is_active()) return not_applicable("The port is not active.");
  const Number rate = port.facts.number("rate");
  if (!rate) return unknown(rate);
  if (*rate < node.site.rail_gbps)
    return fail(fmt::format("The port runs at {} Gb/s, not {}.", *rate, node.site.rail_gbps), {rate});
  std::vector<double> rates;
  for (const Port& rail : node.rails) {
    if (rail.is_active()) rates.push_back(*rail.facts.number("rate"));
  }
  const double fastest = rates.empty() ? *rate : std::ranges::max(rates);
  if (*rate < fastest && node.site.rail_gbps == 0) {
    // Storage ports on the same kind of card can be slower by design, and they come in pairs.
    const bool is_alone = std::ranges::count(rates, *rate) == 1 && rates.size() >= 4;
    return {is_alone ? Status::fail : Status::warn,
            fmt::format("The port runs at {} Gb/s, and other rails at {}.", *rate, fastest),
            {rate}};
  }
  const double reference =
      node.chip() != nullptr && node.site.rail_gbps == 0 && !port.is_efa() ? node.chip()->rail_gbps : 0;
  const double for_each_gpu =
      *rate *
      std::max(static_cast<double>(rates.size()) / static_cast<double>(std::max<size_t>(node.gpus.size(), 1)), 1.0);
  if (for_each_gpu < reference)
    return warn(fmt::format("The port runs at {} Gb/s, and the reference architecture's at {}.", *rate, reference),
                {rate});
  return pass(fmt::format("The compute ports run at {} Gb/s.", *rate), {rate});
}

Judgement subnet_manager(const Node& /*node*/, const Port& port) {
  if (is_roce(port) || port.is_efa()) return not_applicable("Only InfiniBand has a subnet manager.");
  const Text state = port.state();
  if (!state || !port.link_layer()) return unknown(state, port.link_layer());
  if (*state == "DOWN") return not_applicable("The port is down.");
  if (*state == "ACTIVE")
    return pass("A subnet manager has set up the ports.",
                {port.facts.text("sm_lid") ? port.facts.text("sm_lid") : state});
  return fail("The link is up, and no subnet manager has set it up.", {state, port.facts.text("sm_lid")});
}

Judgement link_flaps(const Node& /*node*/, const Port& port) {
  if (port.is_efa()) return not_applicable("EFA has no such counter.");
  for (const std::string_view counter : {"counters/link_downed", "counters/link_error_recovery"}) {
    const Number count = port.facts.number(counter);
    if (count.is(255)) return warn("A counter of link drops has reached its limit of 255.", {count});
  }
  return judge_growth(port.facts / "counters", {"link_downed", "link_error_recovery"}, Status::fail, "Link drops");
}

Judgement error_counters(const Node& /*node*/, const Port& port) {
  if (port.is_efa()) return not_applicable("EFA has no such counter.");
  return judge_growth(port.facts / "counters", {"symbol_error", "port_rcv_errors", "port_xmit_discards"}, Status::warn,
                      "Link errors");
}

Judgements port_errors(const Node& node) {
  Judgements all = logged_nic_errors(node);
  std::ranges::move(judge_rails(node, error_counters), std::back_inserter(all));
  return all;
}

Judgement retransmits(const Node& /*node*/, const Port& port) {
  if (port.is_efa()) return not_applicable("See net.efa.");
  Judgement judgement = judge_growth(
      port.facts / "hw_counters",
      {"packet_seq_err", "local_ack_timeout_err", "implied_nak_seq_err", "rnr_nak_retry_err", "roce_adp_retrans"},
      Status::warn, "Retransmissions");
  // Some waiting is how a busy lossless link works, so it is shown and not judged.
  if (const Number waits = port.facts.growth("counters/port_xmit_wait"); *waits > 0)
    judgement.evidence.push_back(waits);
  return judgement;
}

Judgement mtu(const Node& node, const Port& port) {
  if (port.link_layer().is("InfiniBand") || port.is_efa() || port.state().is("DOWN"))
    return not_applicable("The rule is for active RoCE ports.");
  if (!port.link_layer()) return unknown(port.link_layer());
  if (const Number active = port.facts.number("active_mtu")) {
    return *active >= 4096 ? pass("The RoCE MTU is 4096.", {active})
                           : warn(fmt::format("The RoCE MTU is {}, not 4096.", *active), {active});
  }
  if (!port.interface()) return unknown(port.facts.number("active_mtu"));
  const Number frame = (node.facts / "/sys/class/net" / *port.interface()).number("mtu");
  if (!frame) return unknown(frame);
  constexpr double headers = 96;  // What the kernel allows for when it picks the RoCE MTU.
  return *frame >= 4096 + headers
             ? pass("The RoCE MTU is 4096.", {frame})
             : warn(fmt::format("An interface MTU of {} holds the RoCE MTU below 4096.", *frame), {frame});
}

Judgement gid(const Node& node, const Port& port) {
  if (port.link_layer().is("InfiniBand") || port.is_efa() || port.state().is("DOWN"))
    return not_applicable("The rule is for active RoCE ports.");
  const Text types = port.facts.text("gid_types");
  if (types && !contains(*types, "v2"))
    return warn("The port has no RoCE v2 address.", {types})
        .to_fix("Give the port's interface an address, in the job's network namespace.");
  for (const Process& process : node.processes) {
    const Text index = process.variable("NCCL_IB_GID_INDEX");
    const std::vector<int64_t> nccl = version_numbers(*process.library("libnccl"));
    if (index && *index != "-1" && nccl >= std::vector<int64_t>{2, 21})
      return warn("NCCL_IB_GID_INDEX is set, and this NCCL chooses better by itself.",
                  {index, process.library("libnccl")});
  }
  return types ? pass("The ports have RoCE v2 addresses.", {types}) : unknown(types);
}

Judgement arp(const Node& node, const Port& port) {
  if (port.link_layer().is("InfiniBand") || port.is_efa() || port.state().is("DOWN") || node.rails.size() < 2)
    return not_applicable("The rule is for several RoCE rails.");
  const auto subnet_of = [&](const Port& rail) {
    return (node.facts / "/sys/class/net" / *rail.interface()).text("subnet");
  };
  const Text subnet = subnet_of(port);
  if (!subnet) return unknown(subnet);
  const auto is_neighbour = [&](const Port& rail) {
    return *rail.interface() != *port.interface() && subnet_of(rail).is(*subnet);
  };
  if (std::ranges::none_of(node.rails, is_neighbour)) return pass("Each rail has its own subnet.", {subnet});
  const Facts settings = node.facts / "/proc/sys/net/ipv4/conf";
  Judgement flux = warn("Rails share a subnet, and any of them may answer for another.", {});
  for (const auto& [name, wanted] : {std::pair{"arp_ignore", "1"}, {"arp_announce", "2"}}) {
    const Number all = (settings / "all").number(name);
    if (!all) return unknown(all);
    if (*all > 0 || *(settings / *port.interface()).number(name) > 0) continue;  // The larger of the two applies.
    flux.evidence.push_back(all);
    flux.remedies.push_back(write_setting(all, wanted, "0"));
  }
  return flux.evidence.empty() ? pass("Each rail answers only for itself.", {subnet}) : flux;
}

Judgement gpudirect(const Node& node) {
  if (node.rails.empty()) return without_rails(node);
  if (node.lacks_nvidia_gpus()) return not_applicable("The node has no NVIDIA GPU.");
  for (const std::string_view path : {"/sys/module/nvidia_peermem", "/sys/module/efa_nv_peermem",
                                      "/sys/kernel/mm/memory_peers/nv_mem", "/sys/kernel/mm/memory_peers/nv_mem_nc"}) {
    if (const Flag loaded = node.facts.flag(path); *loaded) return pass("A peer memory module is loaded.", {loaded});
  }
  const Flag open = node.facts.flag("driver/open_module");
  const Text kernel = node.facts.version("host/kernel");
  const Flag module = node.facts.flag("/sys/module/nvidia_peermem");
  if (!open || (*open && !kernel)) return unknown(open, kernel);
  if (*open && version_numbers(*kernel) >= std::vector<int64_t>{5, 12})
    return pass("DMA-BUF is available.", {open, kernel});
  if (!module) return unknown(module);
  if (!node.gpus.empty() && contains(*node.gpus.front().driver.text("name"), "GeForce"))
    return not_applicable("GeForce cards have no GPUDirect RDMA.");
  return warn("Neither DMA-BUF nor nvidia-peermem is there, so RDMA copies through host memory.",
              {module, open, kernel})
      .with({{"modprobe nvidia-peermem", "modprobe -r nvidia-peermem"}});
}

Judgement queue_pairs(const Node& node, const Process& process) {
  if (node.rails.empty()) return without_rails(node);
  const Port& rail = node.rails.front();
  const bool is_connectx8 = rail.adapter.text("hca_type").is("MT4131") ||
                            (rail.pci != nullptr && rail.pci->device == hardware::connectx8_device);
  if (rail.is_efa() || node.gpu_count == 0 || !(is_connectx8 || is_roce(rail) || node.site.fabric_has_spines)) {
    return not_applicable("More queue pairs are not known to help on this fabric.");
  }
  const Text count = process.variable("NCCL_IB_QPS_PER_CONNECTION");
  if (parse_integer(*count) > 1) return pass("Connections have several queue pairs.", {count});
  if (!process.environment()) return unknown(process.environment());
  if (!count && !node.has_job && !node.is_confined) return needs_job();
  return warn("Each connection has one queue pair. More may help on this fabric.",
              {count, rail.adapter.text("hca_type")})
      .published_cost_applies(is_connectx8);
}

Judgements efa(const Node& node) {
  const Text product = node.facts.text("/sys/class/dmi/id/product_name");
  const int64_t wanted = hardware::efa_devices_of(*product);
  const int64_t found = std::ranges::count_if(node.ports, &Port::is_efa);
  const Number adapters = node.facts.number(rdma_folder);
  if (found == 0 && (wanted == 0 || !adapters))
    return {adapters || !node.ports.empty() ? not_applicable("The node has no EFA.") : unknown(adapters)};
  Judgements all;
  if (found < wanted)
    all.push_back(warn(fmt::format("{} of this instance type's {} EFA devices are attached.", found, wanted),
                       {product, adapters}));
  for (const Port& port : node.ports) {
    if (port.is_efa())
      all.push_back(judge_growth(port.facts / "hw_counters", {"rx_drops", "retrans_pkts", "unresponsive_remote_events"},
                                 Status::warn, "EFA drops and retransmissions")
                        .about(port.label));
  }
  if (found == 0) return all;
  if (const Flag provider = node.facts.flag("host/efa_provider"); provider.is(false))
    all.push_back(warn("libfabric offers no EFA provider, so NCCL cannot use EFA.", {provider}));
  for (const Process& process : node.processes) {
    if (!(node.has_job || node.is_confined) || !process.facts.text("installed")) continue;
    // fi_info speaks for onpar's own image. In the job's, the provider needs both of these.
    for (const std::string_view stem : {"libfabric", "libefa"}) {
      if (process.library(stem)) continue;
      all.push_back(
          warn(fmt::format("{} is not on the library path, so NCCL cannot use EFA.", stem), {process.library(stem)})
              .about(process.label));
      break;
    }
  }
  return all;
}

}  // namespace

std::vector<Rule> network_rules() {
  using enum Basis;
  using enum Weight;
  return {
      {"net.port-state", port_state, sourced, hardware, "A compute port is down or missing.",
       "Its GPU then shares another rail. The compute ports are taken to be the ports of one kind that together are "
       "the "
       "fastest, unless --expect names them. Ports that seem unwired are left out.",
       "Check the cable and the switch port."},
      {"net.port-rate", each_rail<port_rate>, sourced, hardware, "A compute port is slow.",
       "Rings run at the pace of their slowest rail. A port is compared with the other rails and with the reference "
       "architecture.",
       "Reseat or replace the cable, and check the switch port's speed."},
      {"net.subnet-manager", each_rail<subnet_manager>, sourced, hardware,
       "No subnet manager has set up an InfiniBand port.",
       "The port stays in INIT and carries nothing. LID 0 is normal on RoCE.",
       "Start the subnet manager (opensm or UFM)."},
      {"net.link-flaps", each_rail<link_flaps>, sourced, hardware, "A link keeps dropping.",
       "Each drop stalls or ends a job. Growth fails. A counter at its limit of 255 warns, since it can show no more.",
       "Clean or replace the cable, then clear the counters with perfquery -R."},
      {"net.link-errors", port_errors, sourced, hardware, "A link's errors are growing, or its adapter has failed.",
       "Symbol errors, receive errors and discards each cost a retransmission. A fatal firmware or health error of "
       "mlx5 in the kernel's log fails.",
       "Check the cable and the optics with mlxlink."},
      {"net.retransmits", each_rail<retransmits>, sourced, speed, "RDMA packets are being sent again.",
       "The fabric is dropping or reordering them.",
       "Check PFC, ECN and routing, and that NCCL_IB_TC selects the lossless class."},
      {"net.mtu", each_rail<mtu>, sourced, speed, "A RoCE port's MTU is below 4096.",
       "Small packets spend more of the link on headers.", "Set an MTU of 9000 on the interface and on every switch."},
      {"net.gid", each_rail<gid>, proposed, speed, "A RoCE port has no v2 address, or its index is forced.",
       "From 2.21 NCCL finds the index itself, and a fixed one can be wrong on some nodes.",
       "Unset NCCL_IB_GID_INDEX."},
      {"net.arp", each_rail<arp>, proposed, speed, "Rails in one subnet answer for each other.",
       "Traffic for several rails then arrives on one.", "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2."},
      {"net.gpudirect", whole_node<gpudirect>, sourced, speed, "GPUDirect RDMA is not available.",
       "It needs DMA-BUF (the open driver on kernel 5.12 or later) or a peer memory module. Either passes.",
       "Install the open kernel driver, or run modprobe nvidia-peermem."},
      {"net.queue-pairs",
       each_process<queue_pairs>,
       proposed,
       speed,
       "One queue pair may not fill the fabric.",
       "On ConnectX-8, RoCE or a fabric with spines, more queue pairs spread a connection over more paths. Elsewhere "
       "they may only cost CPU, so this is advice to measure.",
       "Try NCCL_IB_QPS_PER_CONNECTION at 1, 2 and 4 at the job's message sizes, and confirm on the job.",
       {31, "Nemotron-4 15B on 512 GB300 GPUs with ConnectX-8, steps of 1.09 s against 0.83 s with 4"}},
      {"net.efa", efa, sourced, speed, "EFA devices are missing, dropping packets, or out of the job's reach.",
       "The count is compared with the instance type's. fi_info, where it is installed, says whether libfabric offers "
       "the "
       "provider, and a job's image is searched for the provider's libraries.",
       "Attach every EFA interface at launch, and install the EFA stack in the image."},
  };
}

}  // namespace onpar::node
