#include "bench/catalogue.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "bench/tests.h"

namespace onpar::bench {
namespace {

using enum hardware::GpuRate;

constexpr auto tests = std::to_array<Test>({
    {"gpu.memory", Stage::each_gpu, gpu_memory},
    {"gpu.transfer", Stage::each_gpu, gpu_transfer},
    {"gpu.launch", Stage::each_gpu, gpu_launch},
    {"gpu.matmul", Stage::each_gpu, gpu_matmul},
    {"gpu.burn", Stage::each_gpu, gpu_burn},
    {"gpu.peer", Stage::all_gpus, gpu_peer},
    {"nccl.all_reduce", Stage::ranks, collective},
    {"nccl.all_gather", Stage::ranks, collective},
    {"nccl.reduce_scatter", Stage::ranks, collective},
    {"nccl.broadcast", Stage::ranks, collective},
    {"nccl.reduce", Stage::ranks, collective},
    {"nccl.alltoall", Stage::ranks, collective},
    {"nccl.sendrecv", Stage::ranks, collective},
    {"host.memory", Stage::host, host_memory},
    {"host.cpu", Stage::host, host_cpu},
    {"host.jitter", Stage::host, host_jitter},
    {"host.faults", Stage::host, host_faults},
    {"storage", Stage::storage, storage},
});

constexpr Unit gbs{"GB/s", 1e9};
constexpr Unit tflops{"TFLOP/s", 1e12};
constexpr Unit gops{"Gop/s", 1e9};
constexpr Unit kernels{"kernels/s", 1};
constexpr Unit percent{"%", 0.01};
constexpr Unit us{"us", 1e-6, true};

// Healthy GPUs of one model agree within 1% on memory and NVLink.
constexpr Tolerance memory{0.95, 0.90, 0.90, 0.85, 0.60, 1.05, 0};
constexpr Tolerance nvlink{0.95, 0.90, 0.90, 0.80, 0.50, 1.05, 0};
// Under a power limit each chip settles at a clock of its own. Data sheets assume a clock that cards can exceed.
constexpr Tolerance compute{0.92, 0.85, 0.87, 0.80, 0.25, 1.25, 0.03};
// The host decides these as much as the GPU does, and some are built with slower or shared links.
constexpr Tolerance pcie{0.85, 0.70, 0.80, 0, 0.35, 1.05, 0.05};
constexpr Tolerance shared_pcie{.ceiling_excess = 1.05, .run_to_run = 0.10};
// These move with whatever else the host is doing.
constexpr Tolerance host_bound{.peers_warn = 0.50, .run_to_run = 0.20};
constexpr Tolerance numa_node{.peers_warn = 0.80, .run_to_run = 0.10};
constexpr Tolerance host{.run_to_run = 0.10};
constexpr Tolerance noisy{.run_to_run = 0.20};
constexpr Tolerance whole_cpu{.ceiling_warn = 0.95, .run_to_run = 0};
constexpr Tolerance unjudged;

constexpr auto figures = std::to_array<FigureKind>({
    {"gpu.memory.read", "Reading GPU memory", gbs, memory, memory_read},
    {"gpu.memory.write", "Writing GPU memory", gbs, memory, memory_write},
    {"gpu.memory.copy", "Copying within a GPU, reads plus writes", gbs, memory, memory_copy},
    {"gpu.memory.triad", "a = b + 3c in GPU memory, reads plus writes", gbs, memory, memory_triad},
    {"gpu.transfer.pinned.h2d", "Pinned host memory to one GPU, from its best NUMA node", gbs, pcie, host_one_way},
    {"gpu.transfer.pinned.d2h", "One GPU to pinned host memory, on its best NUMA node", gbs, pcie, host_one_way},
    {"gpu.transfer.pinned.both", "Both ways at once, added up", gbs, pcie, host_both_ways},
    {"gpu.transfer.pageable.h2d", "Ordinary host memory to one GPU", gbs, host_bound},
    {"gpu.transfer.pageable.d2h", "One GPU to ordinary host memory", gbs, host_bound},
    {"gpu.transfer.pageable.both", "Both ways at once, added up", gbs, host_bound},
    {"gpu.transfer.numa.h2d", "Pinned memory on each NUMA node to one GPU", gbs, shared_pcie, host_one_way},
    {"gpu.transfer.numa.d2h", "One GPU to pinned memory on each NUMA node", gbs, shared_pcie, host_one_way},
    {"gpu.transfer.together.h2d", "Pinned memory to each GPU, while all do the same", gbs, shared_pcie, host_one_way},
    {"gpu.transfer.together.d2h", "Each GPU to pinned memory, while all do the same", gbs, shared_pcie, host_one_way},
    {"gpu.launch.plain.latency", "Launching a tiny kernel and waiting for it", us, host_bound},
    {"gpu.launch.plain.rate", "Tiny kernels, launched back to back", kernels, host_bound},
    {"gpu.launch.graph.latency", "Launching a graph of one tiny kernel and waiting for it", us, host_bound},
    {"gpu.launch.graph.rate", "Tiny kernels in a graph", kernels, host_bound},
    {"gpu.matmul.tf32.burst", "A TF32 GEMM on a rested GPU", tflops, compute, tf32},
    {"gpu.matmul.tf32.sustained", "TF32 GEMMs, back to back", tflops, compute, tf32},
    {"gpu.matmul.fp16.burst", "An FP16 GEMM on a rested GPU", tflops, compute, half_burst},
    {"gpu.matmul.fp16.sustained", "FP16 GEMMs, back to back", tflops, compute, half_sustained},
    {"gpu.matmul.bf16.burst", "A BF16 GEMM on a rested GPU", tflops, compute, half_burst},
    {"gpu.matmul.bf16.sustained", "BF16 GEMMs, back to back", tflops, compute, half_sustained},
    {"gpu.matmul.fp8.burst", "An FP8 GEMM on a rested GPU", tflops, compute, fp8_burst},
    {"gpu.matmul.fp8.sustained", "FP8 GEMMs, back to back", tflops, compute, fp8_sustained},
    {"gpu.burn", "16-bit GEMMs on all GPUs at once, each compared bit for bit", tflops, compute, half_sustained},
    {"gpu.peer.write", "Each GPU to each other", gbs, nvlink, peer_one_way},
    {"gpu.peer.both", "Each pair, both ways at once, added up", gbs, nvlink, peer_both_ways},
    // The fabric's own rules judge these.
    {"nccl.all_reduce", "Bus bandwidth of all_reduce", gbs, unjudged},
    {"nccl.all_gather", "Bus bandwidth of all_gather", gbs, unjudged},
    {"nccl.reduce_scatter", "Bus bandwidth of reduce_scatter", gbs, unjudged},
    {"nccl.broadcast", "Bus bandwidth of broadcast", gbs, unjudged},
    {"nccl.reduce", "Bus bandwidth of reduce", gbs, unjudged},
    {"nccl.alltoall", "Bus bandwidth of alltoall", gbs, unjudged},
    {"nccl.sendrecv", "Bus bandwidth of sendrecv around a ring", gbs, unjudged},
    {"host.memory.read", "All cores reading their own node's memory", gbs, host},
    {"host.memory.write", "All cores writing it", gbs, host},
    {"host.memory.copy", "All cores copying it, reads plus writes", gbs, host},
    {"host.memory.triad", "a = b + 3c on all cores, counted as STREAM does", gbs, host},
    {"host.memory.local", "The cores of each NUMA node reading its memory", gbs, numa_node},
    {"host.memory.remote", "The cores of each NUMA node reading each other node's", gbs, host},
    {"host.cpu.alone", "Dependent additions on one core, which is its real clock", gops, host},
    {"host.cpu.loaded", "The same with all cores busy", gops, host},
    {"host.jitter.kept", "The share of the time that a pinned thread keeps its CPU", percent, whole_cpu},
    {"host.jitter.longest", "Its longest interruption in 50 ms", us, unjudged},
    {"host.faults.alone", "Touching a new page", us, noisy},
    {"host.faults.loaded", "The same on all cores at once", us, noisy},
    {"host.faults.huge", "Touching new memory that asks for huge pages", gbs, noisy},
    {"storage.write", "Writing files in parallel, synced", gbs, noisy},
    {"storage.read", "Reading them back, not from the page cache", gbs, noisy},
});

std::set<std::string_view> all_selectors() {
  std::set<std::string_view> selectors;
  for (const FigureKind& figure : figures) {
    for (size_t end = 0; end != std::string_view::npos;) {
      end = figure.id.find('.', end + 1);
      selectors.insert(figure.id.substr(0, end));
    }
  }
  return selectors;
}

/// "gpu", "GPU.", "gpu.*", "nccl.all-reduce" and "gpu.mem" all mean something.
Result<std::vector<std::string>> selectors_for(std::string_view typed) {
  std::string word = lower_case(trim(typed));
  std::ranges::replace(word, '-', '_');
  while (word.ends_with('*') || word.ends_with('.')) word.pop_back();
  const std::set<std::string_view> known = all_selectors();
  if (known.contains(word)) return std::vector{word};

  std::vector<std::string> found;
  for (const std::string_view selector : known) {
    const bool is_covered = !found.empty() && is_within(selector, found.back());
    if (!word.empty() && selector.starts_with(word) && !is_covered) found.emplace_back(selector);
  }
  if (!found.empty()) return found;
  std::optional<std::string_view> likely = closest(word, {known.begin(), known.end()});
  for (const Test& test : tests) {
    if (!likely && test.id.ends_with("." + word)) likely = test.id;
  }
  return error("'{}' is not a test. {}onpar bench --list shows them all", shortened(typed, 40),
               likely ? fmt::format("Did you mean {}? ", *likely) : "");
}

}  // namespace

std::span<const Test> all_tests() { return tests; }
std::span<const FigureKind> all_figures() { return figures; }

const FigureKind* figure_kind(std::string_view id) {
  const auto* found = std::ranges::find(figures, id, &FigureKind::id);
  return found == figures.end() ? nullptr : found;
}

Result<std::vector<std::string>> parse_selectors(const std::vector<std::string>& typed) {
  std::set<std::string> selectors;
  for (const std::string& list : typed) {
    for (const std::string_view word : split(list, ',')) {
      for (std::string& selector : ONPAR_TRY(selectors_for(word))) selectors.insert(std::move(selector));
    }
  }
  return std::vector(selectors.begin(), selectors.end());
}

bool is_selected(const Settings& settings, std::string_view id) {
  if (!settings.selectors.empty()) {
    const auto overlaps = [&](std::string_view selector) { return is_within(id, selector) || is_within(selector, id); };
    return std::ranges::any_of(settings.selectors, overlaps);
  }
  if (!settings.meeting_place.empty()) return is_within(id, "nccl");
  return !is_within(id, "storage") || !settings.folder.empty();
}

std::vector<Test> selected_tests(const Settings& settings) {
  std::vector<Test> selected;
  std::ranges::copy_if(tests, std::back_inserter(selected),
                       [&](const Test& test) { return is_selected(settings, test.id); });
  return selected;
}

std::vector<Test> selected_tests(const Settings& settings, Stage stage) {
  std::vector<Test> selected = selected_tests(settings);
  std::erase_if(selected, [&](const Test& test) { return test.stage != stage; });
  return selected;
}

}  // namespace onpar::bench
