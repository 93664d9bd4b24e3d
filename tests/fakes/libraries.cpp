#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <unistd.h>

#include "fake.h"
#include "gpu/nvml_types.h"

// cuBLASLt and NVML.
using namespace fake;

namespace {

struct Layout {
  int type;
  uint64_t side;
};

// Written apart from the product's own decoding, so that each checks the other.
float decoded(const Format& format, uint32_t bits) {
  const uint32_t aligned = bits << (32 - 8 * format.bytes);
  const uint32_t magnitude = (aligned & 0x7FFFFFFFU) >> (8 - format.exponent_bits);
  if (magnitude == 0) return 0;
  const uint32_t rebias = (128U - (1U << (format.exponent_bits - 1))) << 23U;
  return std::bit_cast<float>((aligned & 0x80000000U) | (magnitude + rebias));
}

uint32_t encoded(const Format& format, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rebias = (128U - (1U << (format.exponent_bits - 1))) << 23U;
  const uint32_t magnitude = ((bits & 0x7FFFFFFFU) - rebias) << (8 - format.exponent_bits);
  return ((bits & 0x80000000U) | magnitude) >> (32 - 8 * format.bytes);
}

int gpu_of(const void* device) { return static_cast<int>(reinterpret_cast<Address>(device)) - 1; }

}  // namespace

std::map<Address, Matrix>& fake::matrices() {
  static std::map<Address, Matrix> known;
  return known;
}

std::map<Address, Product>& fake::products() {
  static std::map<Address, Product> known;
  return known;
}

bool fake::read_product(void* target, Address source) {
  auto found = products().upper_bound(source);
  if (found == products().begin()) return false;
  const auto& [start, product] = *--found;
  const uint64_t element = (source - start) / product.result.bytes;
  if (element >= product.side * product.side) return false;
  const auto value = [&, side = product.side](const Matrix& matrix, uint64_t row, uint64_t k) {
    return decoded(matrix.format, element_at(matrix.format, row * side + k, matrix.seed));
  };
  float sum = product.error;
  for (uint64_t k = 0; k < product.side; ++k) {
    sum += value(product.left, element % product.side, k) * value(product.right, element / product.side, k);
  }
  const uint32_t bits = encoded(product.result, sum);
  std::memcpy(target, &bits, product.result.bytes);
  return true;
}

// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter,readability-non-const-parameter)
extern "C" {

int cublasLtGetProperty(int part, int* value) { return *value = part == 0 ? 13 : part, 0; }
int cublasLtCreate(void** handle) { return *handle = &products(), 0; }
int cublasLtDestroy(void*) { return 0; }
int cublasLtMatmulDescCreate(void** operation, int, int) { return *operation = &products(), 0; }
int cublasLtMatmulDescDestroy(void*) { return 0; }
int cublasLtMatmulDescSetAttribute(void*, int, const void*, size_t) { return 0; }
int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t, int64_t) {
  return *layout = new Layout{type, rows}, 0;
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, 0; }
int cublasLtMatmulPreferenceCreate(void** preference) { return *preference = &products(), 0; }
int cublasLtMatmulPreferenceDestroy(void*) { return 0; }
int cublasLtMatmulPreferenceSetAttribute(void*, int, const void*, size_t) { return 0; }

// Two algorithms, of which the second is the faster.
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, uint64_t* found, int* count) {
  constexpr size_t words_in_a_result = 12;
  found[words_in_a_result] = 1;
  *count = 2;
  return 0;
}

int cublasLtMatmul(void*, void*, const float*, Address left, Layout* input, Address right, Layout*, const float*,
                   Address, Layout*, Address result, Layout* output, const uint64_t* algorithm, Address, size_t,
                   Stream* stream) {
  static int calls = 0;
  const std::map<int, Format> formats{{0, {4, 8, 23}}, {2, {2, 5, 10}}, {14, {2, 8, 7}}};
  const float error = stream->gpu == setting("wrong_product") ? 50 : 0;
  products()[result] = {matrices().at(left), matrices().at(right), formats.at(output->type), input->side, error};
  std::memset(at<void>(result), 1, real_bytes);
  const bool is_flipped =
      stream->gpu == setting("biased_product") || (stream->gpu == setting("flaky_product") && ++calls == 100);
  if (is_flipped) *at<uint8_t>(result + 9) ^= 4U;
  const double rate = std::map<int, double>{{0, 390e12}, {2, 780e12}, {14, 780e12}, {28, 1400e12}}.at(input->type);
  spend(*stream, 2 * std::pow(static_cast<double>(input->side), 3), *algorithm == 1 ? rate : 0.9 * rate);
  return 0;
}

int nvmlInit_v2() { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return std::snprintf(text, size, "580.1.2"), 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** device) {
  *device = at<void>(std::strtoul(address + 5, nullptr, 16) + 1);
  return 0;
}

int nvmlDeviceGetClockInfo(void* device, unsigned clock, unsigned* mhz) {
  usleep(1000);  // Once for each sample, so that tests that last a set time do not spin.
  *mhz = clock == 2 ? 2619 : gpu_of(device) == setting("hot") ? 1100 : 1755;
  return 0;
}

int nvmlDeviceGetPowerUsage(void*, unsigned* milliwatts) { return *milliwatts = 690'000, 0; }
int nvmlDeviceGetTemperature(void* device, unsigned, unsigned* celsius) {
  return *celsius = gpu_of(device) == setting("hot") ? 91 : 60, 0;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, uint64_t* reasons) {
  return *reasons = gpu_of(device) == setting("hot") ? 0x48 : 0x04, 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void* device, unsigned* count, onpar::gpu::nvml::Process* processes) {
  *count = gpu_of(device) == setting("busy") ? 1 : 0;
  processes[0].pid = 4711;
  return 0;
}

// As after any job, the utilization has not come down yet.
int nvmlDeviceGetUtilizationRates(void*, onpar::gpu::nvml::Utilization* busy) { return busy->gpu = 97, 0; }

int nvmlDeviceGetMemoryInfo_v2(void* device, uint64_t* memory) {
  constexpr size_t used = 4;
  memory[used] = gpu_of(device) == setting("hidden_user") ? uint64_t{20} << 30U : 0;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,readability-named-parameter,readability-non-const-parameter)
