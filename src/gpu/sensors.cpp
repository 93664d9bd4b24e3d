#include "gpu/sensors.h"

#include <array>

#include "base/text.h"
#include "base/units.h"
#include "gpu/nvml_types.h"

namespace onpar::gpu {
namespace {

constexpr uint32_t sm_clock = 1;
constexpr uint32_t memory_clock = 2;
constexpr uint32_t instant_power_field = 186;

/// Unlike the first version, its `used` leaves out what the driver keeps for itself.
struct MemoryV2 {
  uint32_t version;
  uint64_t total, reserved, free, used;
};

}  // namespace

struct NvmlApi final : Binding {
  using Binding::Binding;

  [[nodiscard]] std::string describe(int code) const override {
    const auto words = reinterpret_cast<const char* (*)(int)>(library.symbol("nvmlErrorString"));
    return words == nullptr ? fmt::format("NVML error {}", code) : words(code);
  }

  Function<> initialize{this, "nvmlInit_v2"};
  Function<char*, uint32_t> driver_version{this, "nvmlSystemGetDriverVersion"};
  Function<const char*, void**> device_at{this, "nvmlDeviceGetHandleByPciBusId_v2"};
  Function<void*, uint32_t, uint32_t*> clock{this, "nvmlDeviceGetClockInfo"};
  Function<void*, uint32_t*> average_power{this, "nvmlDeviceGetPowerUsage"};
  Function<void*, int, nvml::FieldValue*> fields{this, "nvmlDeviceGetFieldValues"};
  Function<void*, uint32_t, uint32_t*> temperature{this, "nvmlDeviceGetTemperature"};
  Function<void*, uint64_t*> reasons{this, "nvmlDeviceGetCurrentClocksEventReasons"};
  Function<void*, uint64_t*> older_reasons{this, "nvmlDeviceGetCurrentClocksThrottleReasons"};
  Function<void*, uint32_t*, nvml::Process*> processes{this, "nvmlDeviceGetComputeRunningProcesses_v3"};
  Function<void*, nvml::Utilization*> utilization{this, "nvmlDeviceGetUtilizationRates"};
  Function<void*, MemoryV2*> memory{this, "nvmlDeviceGetMemoryInfo_v2"};
};

Result<Sensors> Sensors::load(const std::string& named) {
  auto api = std::make_shared<const NvmlApi>(ONPAR_TRY(SharedLibrary::find(named, {"libnvidia-ml.so.1"})));
  ONPAR_TRY(api->initialize());
  return Sensors(std::move(api));
}

LibraryInfo Sensors::info() const {
  std::array<char, 81> version{};
  static_cast<void>(api_->driver_version.code(version.data(), version.size() - 1));
  return {"nvml", api_->library.path(), version.data()};
}

Result<Sensor> Sensors::of(const std::string& pci_address) const {
  void* device = nullptr;
  ONPAR_TRY(api_->device_at(pci_address.c_str(), &device));
  return Sensor(api_, device);
}

double Sensor::watts() const {
  // From Ampere on, the plain call gives the mean of the last second.
  nvml::FieldValue field{.field = instant_power_field};
  uint32_t milliwatts = 0;
  if (api_->fields.code(device_, 1, &field) == 0 && field.code == nvml::Code::success) {
    milliwatts = static_cast<uint32_t>(field.bits);
  } else if (api_->average_power.code(device_, &milliwatts) != 0) {
    return 0;
  }
  return milliwatts / 1e3;
}

Vitals Sensor::read() const {
  const auto gauge = [&](const auto& function, uint32_t which) -> double {
    uint32_t value = 0;
    return function.code(device_, which, &value) == 0 ? value : 0;
  };
  Vitals vitals{.sm_mhz = gauge(api_->clock, sm_clock)};
  if (api_->reasons.code(device_, &vitals.reasons) != 0 && api_->older_reasons.code(device_, &vitals.reasons) != 0) {
    vitals.reasons = 0;
  }
  vitals.watts = watts();
  vitals.memory_mhz = gauge(api_->clock, memory_clock);
  vitals.celsius = gauge(api_->temperature, 0);
  return vitals;
}

Result<std::string> Sensor::users() const {
  std::vector<nvml::Process> found(1024);
  auto count = static_cast<uint32_t>(found.size());
  ONPAR_TRY(api_->processes(device_, &count, found.data()));
  found.resize(count);
  std::vector<std::string> pids;
  pids.reserve(found.size());
  for (const nvml::Process& process : found) pids.push_back(std::to_string(process.pid));
  if (!pids.empty()) return fmt::format("process{} {}", pids.size() > 1 ? "es" : "", listed(pids, 4));

  // A container does not see the processes of another. Utilization alone would not do: it lingers after a job ends.
  nvml::Utilization busy{};
  auto memory = nvml::versioned<MemoryV2>(2);
  const bool is_known = api_->utilization.code(device_, &busy) == 0 && api_->memory.code(device_, &memory) == 0;
  if (!is_known || busy.gpu < 10 || memory.used < 256 * mib) return "";
  return fmt::format("a process that cannot be seen from here ({}% busy, {} in use)", busy.gpu,
                     format_bytes(static_cast<int64_t>(memory.used)));
}

}  // namespace onpar::gpu
