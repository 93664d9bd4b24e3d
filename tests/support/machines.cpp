#include "support/machines.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include <fmt/core.h>
#include <fnmatch.h>

#include "base/text.h"

namespace onpar::test {
namespace {

using Values = std::map<std::string, std::string>;

bool is_under(const std::string& pattern, const std::string& key) {
  return fnmatch(pattern.c_str(), key.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/// What follows the last name with a * in it need not be there yet.
std::set<std::string> keys_for(const Values& values, const std::string& pattern) {
  const size_t star = pattern.rfind('*');
  if (star == std::string::npos) return {pattern};
  const std::string folder = pattern.substr(0, pattern.find('/', star));
  std::set<std::string> keys;
  for (const auto& [key, value] : values) {
    if (!is_under(folder, key)) continue;
    size_t end = key.find('/');
    for (auto left = std::ranges::count(folder, '/'); left > 0; --left) end = key.find('/', end + 1);
    keys.insert(key.substr(0, end) + pattern.substr(folder.size()));
  }
  if (keys.empty()) throw std::runtime_error("no key matches " + pattern);
  return keys;
}

std::string section(const Values& values) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : values) {
    std::string& line = lines.emplace_back("\"" + key + "\": \"");
    for (const char byte : value) {
      if (byte == '"' || byte == '\\' || byte == '\n') line += '\\';
      line += byte == '\n' ? 'n' : byte;
    }
    line += '"';
  }
  return "{\n" + join(lines, ",\n") + "\n}";
}

void add(Machine& machine, const std::string& folder,
         std::initializer_list<std::pair<const char*, std::string>> values) {
  for (const auto& [name, value] : values) machine.values[folder + name] = value;
}

struct Server {
  const char* gpu_name = "";
  const char* device_id = "";
  int gpus = 8;
  int capability = 0;
  int watts = 0;
  int cpus = 224;
  const char* cpu_model = "";
  bool has_every_cpu = false;

  [[nodiscard]] bool is_grace() const { return gpus == 4; }
  [[nodiscard]] int node_of(int gpu) const { return gpu / (gpus / 2); }
  [[nodiscard]] std::string cpus_of(int node) const {
    return fmt::format("{}-{}", node * cpus / 2, (node + 1) * cpus / 2 - 1);
  }
};

void add_cpus(Machine& machine, const Server& server) {
  const std::string all = fmt::format("0-{}", server.cpus - 1);
  add(machine, "/sys/devices/system/cpu/",
      {{"online", all}, {"present", all}, {"cpuidle/current_driver", "intel_idle"}, {"intel_pstate/no_turbo", "0"}});
  const int busy_cpus = server.has_every_cpu ? 16 : 1;
  for (int cpu = 0; cpu < server.cpus; ++cpu) {
    if (!server.has_every_cpu && cpu != 9 && cpu % (server.cpus / 2) != 0) continue;
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/", cpu);
    add(machine, folder,
        {{"topology/physical_package_id", std::to_string(cpu / (server.cpus / 2))},
         {"cpufreq/scaling_governor", "performance"},
         {"cpufreq/scaling_max_freq", "3800000"},
         {"cpufreq/cpuinfo_max_freq", "3800000"},
         {"cpufreq/scaling_cur_freq", "3790000"},
         {"cpufreq/energy_performance_preference", "performance"},
         {"power/energy_perf_bias", "0"},
         {"thermal_throttle/core_throttle_count", "0"},
         {"thermal_throttle/package_throttle_count", "0"}});
    int state = 0;
    for (const char* name : {"POLL", "C1", "C1E", "C6"})
      add(machine, fmt::format("{}cpuidle/state{}/", folder, state++),
          {{"name", name}, {"disable", "0"}, {"time", "0"}});
    const int busy = cpu < busy_cpus ? 1000 : 0;
    if (busy == 0) machine.later[folder + "cpuidle/state3/time"] = "9500000";
    const std::string ticks = fmt::format("/proc/stat/cpu{}", cpu);
    machine.values[ticks] = fmt::format("cpu{} 0 0 0 0 0 0 0 0", cpu);
    machine.later[ticks] = fmt::format("cpu{} {} 0 0 {} 0 0 0 0", cpu, busy, 1000 - busy);
  }
  machine.values["/proc/stat/cpu"] = "cpu 0 0 0 0 0 0 0 0";
  machine.later["/proc/stat/cpu"] = fmt::format("cpu {}000 0 0 {}000 0 0 0 0", busy_cpus, server.cpus - busy_cpus);
  for (const int node : {0, 1}) {
    add(machine, fmt::format("/sys/devices/system/node/node{}/", node),
        {{"cpulist", server.cpus_of(node)}, {"meminfo", "MemTotal: 1056000000 kB"}});
    add(machine, fmt::format("/sys/devices/system/edac/mc/mc{}/", node), {{"ce_count", "3"}, {"ue_count", "0"}});
  }
}

void add_host(Machine& machine, const Server& server) {
  add(machine, "",
      {{"host/architecture", "x86_64"},
       {"host/hypervisor", "no"},
       {"host/cpu_model", server.cpu_model},
       {"host/kernel", "6.8.0-60-generic"},
       {"host/page_size", "4096"},
       {"host/services", "nv-fabricmanage"},
       {"host/kubelet", "no"},
       {"host/slurm", "yes"},
       {"host/remove_ipc", "no"},
       {"log/kernel", "4,210 lines"},
       {"driver/version", "580.95.05"},
       {"driver/module_version", "580.95.05"},
       {"driver/open_module", "yes"},
       {"driver/cuda_version", "13.0"},
       {"driver/confidential", "Disabled"},
       {"driver/gpu_count", std::to_string(server.gpus)},
       {"/proc/driver/nvidia/params", "RegistryDwords: \"PeerMappingOverride=1;\""},
       {"/proc/cmdline", "iommu=pt"},
       {"/proc/meminfo", "MemTotal: 2112000000 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB"},
       {"/proc/buddyinfo", "Node 0, zone Normal 900 800 700 600 500 400 300 200 100 50 200000"},
       {"/proc/sys/kernel/numa_balancing", "0"},
       {"/sys/bus/pci/devices", "300"},
       {"/sys/class/infiniband", std::to_string(server.gpus)},
       {"/sys/class/dmi/id/sys_vendor", "Example"},
       {"/sys/class/dmi/id/product_name", "Server"},
       {"/sys/class/dmi/id/bios_version", "1.6.7"},
       {"/sys/module/nvidia_peermem", "no"},
       {"/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never"},
       {"/sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc"}});
}

std::string address(int gpu, int bus, int slot = 0) { return fmt::format("0000:{}{}:0{}.0", gpu + 1, bus, slot); }

std::string add_function(Machine& machine, const std::string& at, const std::string& parent, const char* vendor,
                         const char* device, const char* pci_class) {
  const std::string folder = "/sys/bus/pci/devices/" + at + "/";
  add(machine, folder,
      {{"parent", parent},
       {"vendor", vendor},
       {"device", device},
       {"class", pci_class},
       {"current_link_width", "16"},
       {"max_link_width", "16"},
       {"current_link_speed", "32.0 GT/s PCIe"},
       {"max_link_speed", "32.0 GT/s PCIe"},
       {"iommu_group", at.substr(5, 1)},
       {"iommu_group/type", "identity"},
       {"aer_dev_correctable", "2"},
       {"aer_dev_nonfatal", "0"},
       {"aer_dev_fatal", "0"},
       {"config/max_payload_supported", "512"},
       {"config/max_payload", "256"},
       {"config/max_read_request", "4096"},
       {"config/relaxed_ordering", "1"},
       {"config/acs_control", "0x0000"},
       {"config/ats_control", "0x8000"}});
  return folder;
}

void add_bridge(Machine& machine, const std::string& at, const std::string& parent) {
  add_function(machine, at, parent, "0x1000", "0xc030", "0x060400");
}

void add_switch_and_rail(Machine& machine, const Server& server, int gpu) {
  add_bridge(machine, address(gpu, 0, 1), "none");
  add_bridge(machine, address(gpu, 1), address(gpu, 0, 1));
  add_bridge(machine, address(gpu, 2), address(gpu, 1));
  add_bridge(machine, address(gpu, 2, 1), address(gpu, 1));
  const std::string node = std::to_string(server.node_of(gpu));
  const std::string near = server.cpus_of(server.node_of(gpu));
  add(machine, add_function(machine, address(gpu, 3), address(gpu, 2), "0x10de", server.device_id, "0x030200"),
      {{"numa_node", node}, {"local_cpulist", near}, {"driver", "nvidia"}});
  add(machine, add_function(machine, address(gpu, 4), address(gpu, 2, 1), "0x15b3", "0x1021", "0x020700"),
      {{"numa_node", node}, {"local_cpulist", near}, {"msi_irqs/70/count", "0"}, {"msi_irqs/70/cpus", near}});
  const std::string adapter = fmt::format("/sys/class/infiniband/mlx5_{}/", gpu);
  add(machine, adapter,
      {{"device", address(gpu, 4)}, {"fw_ver", "28.41.1000"}, {"hca_type", "MT4129"}, {"board_id", "MT_0000000838"}});
  add(machine, adapter + "ports/1/",
      {{"state", "4: ACTIVE"},
       {"phys_state", "5: LinkUp"},
       {"link_layer", "InfiniBand"},
       {"rate", "400 Gb/sec (4X NDR)"},
       {"sm_lid", "0x1"},
       {"counters/link_downed", "0"},
       {"counters/link_error_recovery", "0"},
       {"counters/symbol_error", "14"},
       {"hw_counters/packet_seq_err", "9"}});
}

void add_gpu(Machine& machine, const Server& server, int gpu) {
  const std::string folder = fmt::format("gpu/{}/", gpu);
  const std::string watts = fmt::format("{}.00 W", server.watts);
  // clang-format off
  add(machine, folder, {
      {"address", address(gpu, 3)}, {"name", server.gpu_name}, {"device_id", server.device_id},
      {"uuid", fmt::format("GPU-00000000-0000-0000-0000-00000000000{}", gpu)}, {"serial", fmt::format("165000000{}", gpu)},
      {"vbios", "96.00.D0.00.02"}, {"compute_capability", std::to_string(server.capability)},
      {"persistence", "Enabled"}, {"mig", "Disabled"}, {"ecc", "Enabled"}, {"compute_mode", "Default"},
      {"virtualization", "None"}, {"recovery_action", "None"}, {"processes", std::to_string(4100 + gpu)},
      {"pcie_generation", "5"}, {"pcie_generation_max", "5"}, {"pcie_width", "16x"}, {"pcie_width_max", "16x"},
      {"pcie_replays", "140"}, {"memory", "81559 MiB"}, {"bar1", "131072 MiB"}, {"ecc_uncorrectable/total", "0"},
      {"sram_threshold_exceeded", "No"}, {"remap_pending", "No"}, {"remap_failed", "No"},
      {"sm_clock", "1965 MHz"}, {"sm_clock_max", "1980 MHz"}, {"utilization", "99 %"},
      {"application_clock", "1980 MHz"}, {"application_clock_default", "1980 MHz"},
      {"reason/applications_clocks", "Not Active"}, {"reason/power_cap", "Active"}, {"reason/hw_slowdown", "Not Active"},
      {"reason/sw_thermal", "Not Active"}, {"reason/hw_thermal", "Not Active"}, {"reason/hw_power_brake", "Not Active"},
      {"reason_time/sw_thermal", "3000000 us"}, {"temperature", "61 C"}, {"temperature_margin", "26 C"},
      {"power_limit", watts}, {"power_limit_default", watts}, {"power_profiles", server.capability < 100 ? "N/A" : "None"},
      {"vboost", "0"},
      {"fabric/state", "Completed"}, {"fabric/status", "Success"}, {"fabric/summary", "Healthy"},
      {"fabric/clique", "0"}, {"fabric/cluster", "00000000-0000-0000-0000-000000000000"},
      {"nvlink_count", "18"}, {"nvlink_errors/replay", "5"}});
  // clang-format on
  for (int link = 0; link < 18; ++link)
    machine.values[fmt::format("{}nvlink/{}", folder, link)] = server.capability < 100 ? "26.562 GB/s" : "53.125 GB/s";
  for (int peer = 0; peer < server.gpus; ++peer) {
    if (peer != gpu) machine.values[fmt::format("{}p2p/{}", folder, peer)] = "OK";
  }
}

void add_rank(Machine& machine, const Server& server, int rank) {
  const std::string key = fmt::format("job/{}", 4100 + rank);
  const int node = server.node_of(rank);
  machine.values[key] = "in the job";
  machine.later[key + "/schedstat"] = "9900000000 20000000 900";
  machine.values[fmt::format("{}/numa_memory/{}", key, node)] = "8200000 kB";
  // clang-format off
  add(machine, key + "/", {
      {"status", fmt::format("PPid: 4000\nCpus_allowed_list: {}\nMems_allowed_list: 0-1\nCapEff: 0\nSeccomp: 0", server.cpus_of(node))},
      {"limits", "Max locked memory: unlimited unlimited bytes\nMax stack size: 8388608 unlimited bytes\n"
                 "Max open files: 1024 1048576 files"},
      {"schedstat", "0 0 0"}, {"environment", "read"}, {"environment/LOCAL_RANK", std::to_string(rank)},
      {"cgroup/cpus", fmt::format("0-{}", server.cpus - 1)}, {"cgroup/mems", "0-1"}, {"cgroup/cpu.max", "max"},
      {"container", "yes"}, {"sysfs", "yes"}, {"verbs_devices", std::to_string(server.gpus)}, {"gdrdrv", "no"},
      {"shm_bytes", "68719476736"}, {"topology_file", "missing"},
      {"jit_cache/path", "/home/trainer/.nv/ComputeCache"}, {"jit_cache/writable", "yes"},
      {"installed", "read"}, {"loaded", "read"}, {"loaded/libcuda", "580.95.05"}, {"loaded/libcudart", "13.0"},
      {"loaded/libnccl", "2.27.7"}, {"loaded/libibverbs", "1.14.56.0"}, {"loaded/libmlx5", "1.25.56.0"},
      {"device_code", "read"}, {"device_code/libtorch_cuda.so", "sm_80 sm_90 sm_100 compute_120"}});
  // clang-format on
}

Machine build(const Server& server) {
  Machine machine;
  add_host(machine, server);
  add_cpus(machine, server);
  for (int gpu = 0; gpu < server.gpus; ++gpu) {
    add_switch_and_rail(machine, server, gpu);
    add_gpu(machine, server, gpu);
    add_rank(machine, server, gpu);
  }
  if (!server.is_grace()) return machine;
  return machine.remove("host/hypervisor")
      .remove("/sys/devices/system/cpu/intel_pstate")
      .set("host/architecture", "aarch64")
      .set("host/page_size", "65536")
      .set("host/services", "nvidia-imex")
      .set("/proc/cmdline", "init_on_alloc=0")
      .set("/proc/driver/nvidia/params", "CoherentGPUMemoryMode: \"driver\"")
      .set("smmu/count", "4")
      .set("smmu/cmdqv_acpi_devices", "4")
      .set("smmu/cmdqv_driver", "yes")
      .set("gpu/*/c2c", "Enabled")
      .set("gpu/*/c2c_links", "10")
      .set("gpu/*/c2c_links_up", "10")
      .set("gpu/*/c2c_errors/replays", "0")
      .set("gpu/*/fabric/cluster", "5d3c8a10-0000-4000-8000-000000000001")
      .set("gpu/*/fabric/clique", "2")
      .set("imex/state", "UP")
      .set("imex/ready", "18 of 18 nodes")
      .set("imex/refusals", "0")
      .set("job/*/imex_channels", "1")
      .set("job/*/imex_writable", "yes");
}

Machine build_h100(bool has_every_cpu) {
  Machine machine =
      build({"NVIDIA H100 80GB HBM3", "0x2330", 8, 90, 700, 224, "Intel(R) Xeon(R) Platinum 8480C", has_every_cpu});
  for (const char* at : {"0000:05:00.0", "0000:06:00.0", "0000:07:00.0", "0000:08:00.0"})
    add_function(machine, at, "none", "0x10de", "0x22a3", "0x068000");
  return machine;
}

/// Small faults that real nodes have, which must not hide a case's cause.
Machine with_distractions(Machine machine) {
  return machine.set("gpu/*/persistence", "Disabled")
      .set("/proc/sys/kernel/numa_balancing", "1")
      .set("job/*/environment/NCCL_ALGO", "Ring");
}

}  // namespace

Machine& Machine::set(const std::string& key, const std::string& value) {
  for (const std::string& each : keys_for(values, key)) values[each] = value;
  return *this;
}

Machine& Machine::set_later(const std::string& key, const std::string& value) {
  for (const std::string& each : keys_for(values, key)) later[each] = value;
  return *this;
}

Machine& Machine::remove(const std::string& key) {
  const auto is_it = [&](const auto& entry) { return is_under(key, entry.first); };
  if (std::erase_if(values, is_it) == 0) throw std::runtime_error("no key matches " + key);
  std::erase_if(later, is_it);
  return *this;
}

Values Machine::second_sample() const {
  if (window_seconds <= 0) return {};
  Values second = later;
  for (const auto& entry : values) {
    const auto is_in_key = [&](const char* part) { return contains(entry.first, part); };
    const auto counters = {"count", "errors/",  "reason",   "aer_",    "replays",
                           "/time", "cpu.stat", "cur_freq", "sm_clock"};
    if (std::ranges::any_of(counters, is_in_key)) second.insert(entry);
  }
  return second;
}

std::string Machine::json() const {
  return fmt::format(R"({{"schema": "onpar.snapshot/1", "constructed": true, "name": "{}",
"taken_at": "2026-07-30T00:00:00Z", "window_seconds": {}, "values": {}, "unreadable": {}, "later": {}}}
)",
                     name, window_seconds, section(values), section(unreadable), section(second_sample()));
}

Machine hgx_h100() { return build_h100(false); }

Machine hgx_h100_with_every_cpu() { return build_h100(true); }

Machine hgx_b200() { return build({"NVIDIA B200", "0x2901", 8, 100, 1000, 224, "INTEL(R) XEON(R) PLATINUM 8570"}); }

Machine gb200() { return build({"NVIDIA GB200", "0x2941", 4, 100, 1200, 144, "Neoverse-V2"}); }

Machine gb300() {
  Machine machine = build({"NVIDIA GB300", "0x31c2", 4, 103, 1400, 144, "Neoverse-V2"});
  for (int gpu = 0; gpu < 4; ++gpu) {
    add_bridge(machine, address(gpu, 2, 2), address(gpu, 1));
    add_function(machine, address(gpu, 5), address(gpu, 2, 2), "0x15b3", "0x2100", "0x080100");
  }
  return machine.set("/sys/bus/pci/devices/0000:*0:01.0/config/acs_control", "0x001c")
      .set("/sys/bus/pci/devices/0000:*2:00.0/config/acs_control", "0x0015")
      .set("/sys/bus/pci/devices/0000:*2:02.0/config/acs_control", "0x0019")
      .set("/sys/bus/pci/devices/0000:*4:00.0/device", "0x1023")
      .set("/sys/class/infiniband/*/hca_type", "MT4131")
      .set("job/*/environment/NCCL_IB_QPS_PER_CONNECTION", "4");
}

Machine as_guest(Machine machine) {
  if (machine.values.contains("host/hypervisor")) machine.set("host/hypervisor", "yes");
  return machine.set("gpu/*/virtualization", "Pass-Through")
      .set("/sys/class/dmi/id/sys_vendor", "QEMU")
      .remove("/sys/devices/system/cpu/*/cpuidle")
      .remove("/sys/devices/system/cpu/*/cpufreq")
      .remove("/sys/devices/system/edac");
}

CaseStudy grace_guest_without_cmdqv() {
  const Machine fixed = with_distractions(as_guest(gb200()));
  return {"Grace in a guest", Machine(fixed).set("smmu/cmdqv_acpi_devices", "0"), fixed, {"iommu.cmdqv"}};
}

CaseStudy shallow_idle_and_unbound_ranks() {
  const Machine fixed = with_distractions(hgx_h100());
  Machine faulty = fixed;
  faulty.remove("/sys/devices/system/cpu/*/cpuidle/state[23]")
      .set("/sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_cur_freq", "3000000")
      .set("job/*/status", "PPid: 4000\nCpus_allowed_list: 0-223\nMems_allowed_list: 0-1\nCapEff: 0\nSeccomp: 0")
      .set("job/410[0-3]*/numa_memory/1", "1800000 kB")
      .set("job/410[4-7]*/numa_memory/0", "1800000 kB")
      .set_later("job/*/schedstat", "8500000000 1400000000 900");
  return {"x86 power and placement", faulty, fixed, {"cpu.idle-states", "numa.rank-binding", "numa.remote-memory"}};
}

CaseStudy one_queue_pair() {
  const Machine fixed = with_distractions(gb300());
  return {"Fabric", Machine(fixed).remove("job/*/environment/NCCL_IB_QPS_PER_CONNECTION"), fixed, {"net.queue-pairs"}};
}

CaseStudy topology_file_not_mounted() {
  Machine faulty = with_distractions(as_guest(hgx_b200()));
  faulty.set("host/topology_files/1/path", "/etc/nccl/topo.xml")
      .set("host/topology_files/1/digest", "9e1f00c4d2b7a653");
  Machine fixed = faulty;
  fixed.set("job/*/environment/NCCL_TOPO_FILE", "/etc/nccl/topo.xml").set("job/*/topology_file", "9e1f00c4d2b7a653");
  return {"Container", faulty, fixed, {"container.topo-file"}};
}

}  // namespace onpar::test
