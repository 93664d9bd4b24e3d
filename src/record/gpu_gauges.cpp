#include "record/gpu_gauges.h"

#include <algorithm>

#include <dlfcn.h>

namespace onpar::record {

using gpu::nvml::Code;
using gpu::nvml::Device;

template <typename... Arguments>
Code GpuGauges::call(const char* function, Arguments... arguments) const {
  void* address = dlsym(library_, function);
  return address == nullptr ? Code::function_not_found
                            : reinterpret_cast<Code (*)(Arguments...)>(address)(arguments...);
}

Result<GpuGauges> GpuGauges::open() {
  GpuGauges gauges;
  gauges.library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (gauges.library_ == nullptr) return error("NVIDIA's libnvidia-ml.so.1 is not here");
  uint32_t count = 0;
  Code code = gauges.call("nvmlInit_v2");
  if (code == Code::success) code = gauges.call("nvmlDeviceGetCount_v2", &count);
  if (code != Code::success) return error("NVML does not start, with error {}", static_cast<int>(code));
  gauges.devices_.resize(count);
  for (uint32_t index = 0; index < count; ++index)
    gauges.call("nvmlDeviceGetHandleByIndex_v2", index, &gauges.devices_[index]);
  return gauges;
}

recording::Gauges GpuGauges::gauges_of(Device device) const {
  recording::Gauges gauges;
  const auto read = [&](const char* name, double scale, const char* function, auto... arguments) {
    uint32_t value = 0;
    if (call(function, device, arguments..., &value) == Code::success) gauges[name] = scale * value;
  };
  read("sm_mhz", 1, "nvmlDeviceGetClockInfo", 1U);
  read("memory_mhz", 1, "nvmlDeviceGetClockInfo", 2U);
  read("watts", 1e-3, "nvmlDeviceGetPowerUsage");
  read("limit_watts", 1e-3, "nvmlDeviceGetEnforcedPowerLimit");
  read("default_limit_watts", 1e-3, "nvmlDeviceGetPowerManagementDefaultLimit");
  read("celsius", 1, "nvmlDeviceGetTemperature", 0U);

  // A Grace superchip's GPU copies over its own link, and has a single PCIe lane by design.
  uint32_t has_own_link = 0;
  if (call("nvmlDeviceGetC2cModeInfoV", device, &has_own_link) != Code::success || has_own_link == 0) {
    read("pcie_lanes", 1, "nvmlDeviceGetCurrPcieLinkWidth");
    read("max_pcie_lanes", 1, "nvmlDeviceGetMaxPcieLinkWidth");
    read("pcie_generation", 1, "nvmlDeviceGetCurrPcieLinkGeneration");
    read("max_pcie_generation", 1, "nvmlDeviceGetMaxPcieLinkGeneration");
  }

  gpu::nvml::Utilization busy{};
  if (call("nvmlDeviceGetUtilizationRates", device, &busy) == Code::success) gauges["utilization_percent"] = busy.gpu;
  uint64_t reasons = 0;
  if (call("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons) == Code::success ||
      call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons) == Code::success) {
    for (const auto& [name, bits] : {std::pair("power_capped", 0x04U), {"heat_capped", 0x60U}, {"braked", 0x80U}}) {
      gauges[name] = (reasons & bits) != 0 ? 1 : 0;
    }
  }
  return gauges;
}

std::optional<std::vector<int64_t>> GpuGauges::processes_on(Device device) const {
  std::vector<gpu::nvml::Process> found(256);
  auto count = static_cast<uint32_t>(found.size());
  if (call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, found.data()) != Code::success)
    return std::nullopt;
  std::vector<int64_t> pids(count);
  std::transform(found.begin(), found.begin() + count, pids.begin(), [](const auto& process) { return process.pid; });
  return pids;
}

void GpuGauges::read(const JobProcesses& job, recording::Sample& sample) const {
  std::vector<std::optional<std::vector<int64_t>>> lists(devices_.size());
  bool ids_agree = false;
  for (size_t index = 0; index < devices_.size(); ++index) {
    if (devices_[index] != nullptr) lists[index] = processes_on(devices_[index]);
    ids_agree |= lists[index] && std::ranges::find_first_of(*lists[index], job.on_gpu) != lists[index]->end();
  }
  for (size_t index = 0; index < devices_.size(); ++index) {
    if (devices_[index] == nullptr) continue;
    recording::Gauges& gauges = sample.gpus[std::to_string(index)] = gauges_of(devices_[index]);
    gauges["job_processes"] = static_cast<double>(job.on_gpu.size());
    if (lists[index]) count_processes(*lists[index], job, ids_agree, gauges);
  }
}

void count_processes(std::span<const int64_t> on_this_gpu, const JobProcesses& job, bool ids_agree,
                     recording::Gauges& gauges) {
  const auto is_ours = [&](int64_t pid) { return std::ranges::count(job.all, pid) > 0; };
  // Some drivers list nothing at all in a container.
  if (on_this_gpu.empty() && !ids_agree) return;
  const auto ours = ids_agree ? std::ranges::count_if(on_this_gpu, is_ours)
                              : std::min(std::ssize(on_this_gpu), std::ssize(job.on_gpu));
  gauges["job_processes"] = static_cast<double>(ours);
  gauges["other_processes"] = static_cast<double>(std::ssize(on_this_gpu) - ours);
}

}  // namespace onpar::record
