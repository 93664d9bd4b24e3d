#include <gmock/gmock.h>

#include "support/results.h"
#include "traces.h"

namespace onpar::trace {
namespace {

using test::imported;
using testing::HasSubstr;

std::string listing_of(const Trace& trace) {
  std::string text =
      fmt::format("skipped {} cut {} rank {}\n", trace.skipped, trace.truncated, trace.processes[0].rank.value_or(-1));
  for (const GpuEvent& event : trace.processes[0].gpu) {
    text += fmt::format("{} {} {} {}\n", trace.names[event.name], event.time.start, event.time.end, event.launch);
  }
  return text;
}

std::string with_frame(std::string_view name, std::string_view arguments = "") {
  return test::plain_steps(2).event("python_function", name, 5, 50, arguments).kernel("last", 40'000, 40'010, 5).text();
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

Result<std::optional<Trace>> attempt(const std::string& text) {
  MemorySource source(text);
  return import_kineto(source, {});
}

TEST(Kineto, ABatchMayEndAtAnyByte) {
  std::string text =
      test::plain_steps(2)
          .kernel(R"(looks like \"}, {\"ph\": \"X\"}])", 31'000, 31'010, 5, 7, R"("nested": [{"a": 1}, {"ph": "X"}])")
          .event("python_function", "bare \"quote\x01", 5, 50)
          .kernel("last", 32'000, 32'010, 5)
          .text();
  text.insert(text.rfind('}'), R"(, "distributedInfo": {"rank": 3})");
  const std::string whole = listing_of(imported(text));
  ASSERT_THAT(whole, testing::AllOf(HasSubstr("skipped 0 cut false rank 3"), HasSubstr("looks like \"}, {"),
                                    HasSubstr("last")));
  for (size_t batch_bytes = 1; batch_bytes <= text.size(); ++batch_bytes) {
    ASSERT_EQ(listing_of(imported(text, batch_bytes, 1 + batch_bytes % 3)), whole) << batch_bytes;
  }
}

TEST(Kineto, WhatPyTorchMisprintsChangesNoTotal) {
  const std::string clean = listing_of(imported(with_frame("model.py")));
  for (const std::string& text :
       {with_frame(R"(torch\cuda\utils.py)"), with_frame(R"(<eval "x">.py)"), with_frame("two\nlines"),
        with_frame("tab\t\x1b[2J"), with_frame("caf\xe9\xff"), with_frame("comma", R"("id": 1,)"),
        replaced(with_frame("ids"), R"("tid": 1)", R"("tid": -99999999999999999999)")}) {
    for (const size_t batch_bytes : {size_t{300}, kineto_batch_bytes})
      EXPECT_EQ(listing_of(imported(text, batch_bytes)), clean) << text;
  }
}

TEST(Kineto, ImpossibleTimesAreSkippedAndCounted) {
  const Trace trace = imported(test::plain_steps(2)
                                   .event("kernel", "overflowed", 100, 1.8e16)
                                   .event("kernel", "clamped", -1e9, 5)
                                   .event("kernel", "backwards", 100, -5)
                                   .text());
  EXPECT_EQ(trace.skipped, 3);
  EXPECT_EQ(trace.processes[0].gpu.size(), 2);
}

TEST(Kineto, AFileCutAnywhereKeepsItsWholeEvents) {
  const std::string text = test::plain_steps(3).text();
  size_t kernels = 0;
  for (size_t size = text.find('[') + 1; size < text.rfind('}'); ++size) {
    const Trace trace = imported(text.substr(0, size), 256);
    ASSERT_TRUE(trace.truncated) << size;
    ASSERT_GE(trace.processes[0].gpu.size(), kernels) << size;
    kernels = trace.processes[0].gpu.size();
  }
  EXPECT_EQ(kernels, 3);
}

TEST(Kineto, ReadsTheOldestDialectAsABareArray) {
  const Trace trace = imported(R"([
    {"ph": "X", "cat": "Runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": "25738", "ts": 1623142623636318, "dur": 9, "args": {"correlation": 4}},
    {"ph": "X", "cat": "Kernel", "name": "gemm", "pid": 2, "tid": "stream 7", "ts": 1623142623636330, "dur": 0, "args": {"correlation": 4}},
    {"ph": "X", "cat": "gpu_user_annotation", "name": "ProfilerStep#1", "pid": 2, "tid": 7, "ts": 1623142623636330, "dur": 5}])");
  ASSERT_EQ(trace.processes[0].gpu.size(), 1);
  const GpuEvent& kernel = trace.processes[0].gpu[0];
  EXPECT_EQ(std::tuple(kernel.time.start, kernel.device, kernel.stream, kernel.launch),
            std::tuple(1623142623636330000, 2, 7, 0));
  EXPECT_TRUE(trace.processes[0].ranges.empty());
}

TEST(Kineto, KnowsCommunicationByNameAndByTheUsersWord) {
  test::KinetoText text;
  for (const char* name : {"ncclDevKernel_Generic", "void rcclGenericKernel<1>", "deep_ep::dispatch",
                           "nvshmemi_barrier", "vllm::cross_device_reduce_1stage", "Acme_Ring", "reduce_kernel"}) {
    text.kernel(name, 0, 10, 5);
  }
  MemorySource source(text.text());
  const Trace trace = *test::value_of(import_kineto(source, {.communication_patterns = {"acme_"}}));
  EXPECT_EQ(std::ranges::count(trace.processes[0].gpu, Work::communication, &GpuEvent::work), 6);
  EXPECT_EQ(trace.processes[0].gpu.back().work, Work::kernel);
}

TEST(Kineto, RefusesDeepNestingAndTwoTracesInOneFile) {
  EXPECT_THAT(test::error_of(attempt(R"({"traceEvents": )" + std::string(100'000, '['))), HasSubstr("64"));
  const std::string text = test::plain_steps(2).text();
  EXPECT_THAT(test::error_of(attempt(text + text)), HasSubstr("its own file"));
  EXPECT_FALSE(test::value_of(attempt(R"({"model_type": "llama"})")));
}

}  // namespace
}  // namespace onpar::trace
