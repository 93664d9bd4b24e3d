#include "support/kineto_text.h"

#include <fmt/core.h>

namespace onpar::test {

KinetoText& KinetoText::event(std::string_view category, std::string_view name, double start, double duration,
                              std::string_view arguments) {
  constexpr double clock_start = 1e9;
  events_ += fmt::format(
      "{}\n  {{\n    \"ph\": \"X\", \"cat\": \"{}\", \"name\": \"{}\", \"pid\": 1, \"tid\": 1,\n"
      "    \"ts\": {:.3f}, \"dur\": {:.3f},\n    \"args\": {{{}}}\n  }}",
      events_.empty() ? "" : ",", category, name, clock_start + start, duration, arguments);
  return *this;
}

KinetoText& KinetoText::launch(std::string_view category, std::string_view name, double launched, double start,
                               double duration, std::string_view arguments) {
  const std::string id = fmt::format(R"("correlation": {})", ++correlation_);
  event("cuda_runtime", category == "kernel" ? "cudaLaunchKernel" : "cudaMemcpyAsync", launched, 5, id);
  return event(category, name, start, duration, fmt::format(R"({}, "device": 0, {})", id, arguments));
}

KinetoText& KinetoText::kernel(std::string_view name, double launched, double start, double duration, int stream,
                               std::string_view arguments) {
  return launch("kernel", name, launched, start, duration,
                fmt::format(R"("stream": {}{}{})", stream, arguments.empty() ? "" : ", ", arguments));
}

KinetoText& KinetoText::copy(std::string_view name, double launched, double start, double duration, int stream) {
  return launch("gpu_memcpy", name, launched, start, duration,
                fmt::format(R"("stream": {}, "bytes": 67108864)", stream));
}

KinetoText& KinetoText::step(int number, double start, double duration) {
  return event("user_annotation", fmt::format("ProfilerStep#{}", number), start, duration);
}

KinetoText& KinetoText::metadata(std::string_view entry) {
  metadata_ += fmt::format("{},\n", entry);
  return *this;
}

KinetoText& KinetoText::rank(int rank, int world_size) {
  return metadata(fmt::format(R"("distributedInfo": {{"rank": {}, "world_size": {}}})", rank, world_size));
}

std::string KinetoText::text() const {
  return fmt::format("{{\n\"schemaVersion\": 1,\n{}\"traceEvents\": [{}\n]\n}}\n", metadata_, events_);
}

KinetoText plain_steps(int count, double idle_us) {
  KinetoText trace;
  for (int number = 1; number <= count; ++number) {
    const double start = 10'000.0 * number;
    trace.step(number, start, 10'000).kernel("gemm", start, start + 10, 9990 - idle_us);
  }
  return trace;
}

}  // namespace onpar::test
