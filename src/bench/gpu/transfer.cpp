#include <algorithm>
#include <array>

#include "bench/bench.h"
#include "bench/estimate.h"
#include "bench/host/machine.h"
#include "bench/tests.h"
#include "system/mapped_memory.h"

namespace onpar::bench {
namespace {

constexpr int64_t usual_bytes = 128 * mib;

struct Way {
  std::string_view name;
  bool to_gpu = false;
  bool to_host = false;
};

constexpr Way h2d{"h2d", true, false};
constexpr Way d2h{"d2h", false, true};
constexpr Way both{"both", true, true};

constexpr Pace pinned_pace{.sample_s = 0.005, .least_s = 0.08, .most_s = 0.25};
constexpr Pace pageable_pace{.warm_up_runs = 1, .least_samples = 6, .most_s = 0.06};
// Long enough that the GPUs overlap for nearly all of it.
constexpr Pace together_pace{.warm_up_s = 0.02, .least_s = 0.25};

/// Copies between a GPU and a buffer on the host. With both ways at once, each has half of it.
class Transfers {
 public:
  Transfers(const Gpu& gpu, gpu::Stream second_stream, Buffer on_gpu)
      : gpu_(gpu), second_stream_(std::move(second_stream)), on_gpu_(std::move(on_gpu)) {}

  Result<Work> work(std::string_view group, Way way, const Buffer& on_host, const Pace& pace) {
    const int64_t bytes = way.to_gpu && way.to_host ? on_gpu_.bytes / 2 : on_gpu_.bytes;
    const int64_t outgoing_at = on_gpu_.bytes - bytes;
    const Buffer incoming = on_gpu_.part(0, bytes);
    const Buffer outgoing = on_gpu_.part(outgoing_at, bytes);
    const Buffer source = on_host.part(0, bytes);
    const Buffer target = on_host.part(outgoing_at, bytes);
    const uint32_t seed = ++seed_;  // So that what an earlier copy left is wrong.

    std::vector<Lane> lanes;
    if (way.to_gpu) {
      ONPAR_TRY(gpu_.write_words(incoming, seed));
      ONPAR_TRY(copy(gpu_.stream(), source, incoming));
      ONPAR_TRY(gpu_.spoil(incoming));
      lanes.push_back({gpu_.stream(), [=, this] { return copy(gpu_.stream(), incoming, source); }});
    }
    if (way.to_host) {
      ONPAR_TRY(gpu_.write_words(outgoing, seed));
      const gpu::Stream stream = way.to_gpu ? second_stream_ : gpu_.stream();
      lanes.push_back({stream, [=] { return copy(stream, target, outgoing); }});
    }
    ONPAR_TRY(gpu_.stream().synchronize());

    const auto count_wrong = [=, this]() -> Result<int64_t> {
      const int64_t wrong = way.to_gpu ? ONPAR_TRY(gpu_.count_wrong_words(incoming, seed)) : 0;
      if (!way.to_host) return wrong;
      ONPAR_TRY(gpu_.spoil(outgoing));
      ONPAR_TRY(copy(gpu_.stream(), outgoing, target));
      return wrong + ONPAR_TRY(gpu_.count_wrong_words(outgoing, seed));
    };
    const std::string id = fmt::format("gpu.transfer.{}.{}", group, way.name);
    return Work{.label = gpu_.label(id, format_bytes(bytes), on_gpu_.bytes < usual_bytes / 4),
                .amount = static_cast<double>(bytes),
                .pace = pace,
                .run = ONPAR_TRY(group == "pageable" ? Gpu::direct_timer(lanes) : gpu_.queued_timer(lanes)),
                .count_wrong = count_wrong};
  }

 private:
  static Result<void> copy(const gpu::Stream& stream, const Buffer& target, const Buffer& source) {
    return stream.copy(target.address, source.address, source.bytes);
  }

  const Gpu& gpu_;
  gpu::Stream second_stream_;
  Buffer on_gpu_;
  uint32_t seed_ = 0;
};

struct Place {
  const NumaNode* node = nullptr;
  Buffer pinned;
  std::optional<Measurement> to_gpu;
  std::optional<Measurement> to_host;

  [[nodiscard]] double speed() const {
    return (to_gpu ? estimate_of(to_gpu->samples).value : 0) + (to_host ? estimate_of(to_host->samples).value : 0);
  }
};

/// Measures from every node, since a virtual machine often misstates which one is near, and gives the fastest.
Result<Place> find_best_place(Harness& harness, Transfers& transfers, std::vector<Place>& places) {
  const bool has_choice = places.size() > 1;
  for (Place& place : places) {
    const Pinning pinning(place.node->cpus);
    for (const auto& [way, kept] : {std::pair{h2d, &place.to_gpu}, {d2h, &place.to_host}}) {
      if (!has_choice && !harness.wants(fmt::format("gpu.transfer.pinned.{}", way.name))) continue;
      *kept = ONPAR_TRY(harness.sample(ONPAR_TRY(transfers.work("pinned", way, place.pinned, pinned_pace))));
      if (!*kept || !has_choice) continue;
      Measurement by_node = **kept;
      by_node.id = fmt::format("gpu.transfer.numa.{}", way.name);
      by_node.variant = numa_name(*place.node);
      harness.report(std::move(by_node));
    }
  }
  return *std::ranges::max_element(places, {}, &Place::speed);
}

Result<void> measure_pageable(Harness& harness, Transfers& transfers, int64_t bytes) {
  if (!harness.wants("gpu.transfer.pageable")) return {};
  const MappedMemory memory = ONPAR_TRY(MappedMemory::map(bytes));
  const Buffer pageable{reinterpret_cast<gpu::Address>(memory.as<char>().data()), bytes};
  for (const Way way : {h2d, d2h, both}) {
    ONPAR_TRY(harness.measure(ONPAR_TRY(transfers.work("pageable", way, pageable, pageable_pace))));
  }
  return {};
}

}  // namespace

Result<void> gpu_transfer(Bench& bench) {
  Harness& harness = bench.harness();
  const Gpu& gpu = *ONPAR_TRY(bench.own_gpu());
  const int64_t bytes = ONPAR_TRY(gpu.size_that_fits(usual_bytes, 1));
  gpu::Stream second_stream = ONPAR_TRY(gpu.context().make_stream());
  Transfers transfers(gpu, std::move(second_stream), ONPAR_TRY(gpu.context().allocate(bytes)));

  bench.channel().step("pinning host memory");
  const Machine machine = this_machine();
  std::vector<Place> places;
  for (const NumaNode& node : machine.nodes) {
    const Pinning pinning(node.cpus);
    if (node.has_memory) places.push_back({&node, ONPAR_TRY(gpu.context().allocate_pinned(bytes))});
  }

  // GPUs share switches and the host's memory, so each is measured while the others rest.
  bench.channel().take_turn();
  const Place best = ONPAR_TRY(find_best_place(harness, transfers, places));
  const Pinning pinning(best.node->cpus);
  for (const std::optional<Measurement>& measurement : {best.to_gpu, best.to_host}) {
    if (measurement) harness.report(*measurement);
  }
  ONPAR_TRY(harness.measure(ONPAR_TRY(transfers.work("pinned", both, best.pinned, pinned_pace))));
  ONPAR_TRY(measure_pageable(harness, transfers, bytes));

  if (bench.job().gpus.size() < 2) return {};
  for (const Way way : {h2d, d2h}) {
    bench.channel().meet();
    Work work = ONPAR_TRY(transfers.work("together", way, best.pinned, together_pace));
    work.label.setup += fmt::format(", {} GPUs", bench.job().gpus.size());
    bench.channel().meet();
    ONPAR_TRY(harness.measure(work));
  }
  return {};
}

}  // namespace onpar::bench
