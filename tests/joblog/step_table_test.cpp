#include <gmock/gmock.h>

#include "joblog/logs.h"
#include "support/results.h"

namespace onpar::joblog {
namespace {

using namespace test;
using namespace testing;

TEST(StepTable, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "step,step_time_ms\n1,1450.5\n2,1452.25\n",
           "step,step_time_ms\r\n1,1450.5\r\n2,1452.25",
           "Step times of run 7 (ms),,\n,,\nStep,Step time (s),\n1,1.4505,\n,,\n2,1.45225,\n",
           "sep=;\nIteration;Duration [ms]\n1;1.450,5\n2;1.452,25\n",
           "\"step\",\"time_ms\"\n\"1\",\"1,450.5\"\n\"2\",\"1,452.25\"\n",
           "globalStep\tloss\tdata_time_ms\tstepTimeUs\n1\t2.5\t3\t1450500\n2\t2.4\t3\t1452250\n",
           "| step | ms/step |\n|---|---|\n| 1 | 1450.5 |\n| 2 | 1452.25 |\n",
           "# step  seconds\n  1   1.4505\n  2   1.45225\n",
           "Step  Step time (ms)\n1     1450.5\n2     1452.25\n",
           "Step Step time (ms)\n1 1450.5\n2 1452.25\n",
           "step loss time (s)\n1 2.5 1.4505\n2 2.4 1.45225\n",
           "Step  Step time\n1     1450.5 ms\n2     1452.25 ms\n",
           "step  ms\n1     1 450.5\n2     1 452.25\n",
           "   step  step_time_ms\n0     1       1450.50\n1     2       1452.25\n",
           "Step time (ms)\n1 450,5\n1 452,25\n",
           "Step time (ms)\n1450,5\n1452,25\n",
           "step,step time\n1,1450.5 ms\n2,1.45225s\n",
           "step,ms\n2,1452.25\n1,1450.5\nmean,1451.4\n",
           "step,rank,ms\n1,0,1450.5\n2,0,1452.25\n1,1,1450.6\n2,1,1452.2\n",
           "Step,a - step_time_s,a - step_time_s__MIN\n1,1.4505,1.4505\n2,1.45225,1.45225\n",
       }) {
    SCOPED_TRACE(text);
    const JobLog log = log_of(text);
    EXPECT_THAT(numbers_of(log.steps), ElementsAre(1, 2));
    EXPECT_THAT(times_of(log.steps), Pointwise(DoubleNear(1e-9), {1450.5, 1452.25}));
  }
}

/// Five steps of 500 ms, with a column that starts at `first` and gains `gain` a row.
JobLog table_with(const std::string& heading, int first, int gain = 0) {
  std::string text = "step,step_time_ms," + heading + "\n";
  for (int row = 0; row < 5; ++row) text += fmt::format("{},500,{}\n", 10 * (row + 1), first + gain * row);
  return log_of(text);
}

TEST(StepTable, ReadsTheWorkInAStep) {
  for (const char* heading : {"batch_size", "Batch", "global_batch_size", "train/GBS", "samples"})
    EXPECT_EQ(table_with(heading, 32).global_batch, 32) << heading;
  EXPECT_EQ(table_with("consumed_samples", 9000, 320).global_batch, 32);
  EXPECT_THAT(table_with("samples/s", 64).work_per_step, ElementsAre(Pair("samples", 32)));
  EXPECT_THAT(table_with("tokens_per_sec_per_gpu", 800).work_per_step, ElementsAre(Pair("tokens_per_gpu", 400)));
  EXPECT_THAT(table_with("num_input_tokens_seen", 7, 4000).work_per_step, ElementsAre(Pair("tokens", 400)));
  EXPECT_THAT(table_with("throughput", 64).work_per_step, ElementsAre(Pair("batch", 32)));
  EXPECT_THAT(table_with("TFLOPS", 400).work_per_step, ElementsAre(Pair("tflop_per_gpu", 200)));
  EXPECT_EQ(table_with("num_gpus", 8).gpus, 8);
  EXPECT_EQ(setting_of(table_with("seq_length", 4096), "seq_len"), "4096");
}

TEST(StepTable, TakesNoOtherColumnForTheWork) {
  for (const JobLog& log : {table_with("batch", 1, 10), table_with("micro_batch_size", 2), table_with("gpu", 3),
                            table_with("total", 5), table_with("count", 5), table_with("eval_samples", 5)}) {
    EXPECT_FALSE(log.global_batch || log.gpus);
    EXPECT_THAT(log.work_per_step, IsEmpty());
  }
  EXPECT_FALSE(log_of("step,ms,batch_size,world_size\n1,500,4,8\n2,500,4,8\n").global_batch) << "it may be each GPU's";
}

TEST(StepTable, ReadsRowsPastItsOpeningLines) {
  std::string text = "step,step_ms\n";
  for (int step = 1; step <= 100; ++step) text += fmt::format("{},{}\n", step, step == 70 ? "n/a" : "450");
  const JobLog log = log_of(text);
  EXPECT_EQ(log.steps.size(), 99);
  EXPECT_EQ(log.skipped, 1);
}

TEST(StepTable, TakesDifferencesOfAClock) {
  EXPECT_THAT(
      times_of(log_of("Wall time,Step,Value\n1700000000.5,10,2.5\n1700000005.5,20,2.4\n1700000011.5,30,2.3\n").steps),
      ElementsAre(500, 600));
  const JobLog log = log_of("step,elapsed_s\n1,1.5\n2,3.0\n3,4.5\n");
  EXPECT_THAT(times_of(log.steps), ElementsAre(1500, 1500));
  EXPECT_THAT(log.caveat, HasSubstr("time stamps"));
}

TEST(StepTable, TellsAClockCalledTimeFromAStepTimeThoughItStandsStill) {
  const auto mean_ms = [](std::string_view heading, const auto& time_at) {
    std::string text = fmt::format("step,{}\n", heading);
    for (int step = 0; step <= 60; ++step) text += fmt::format("{},{}\n", step, time_at(step));
    const JobLog log = log_of(text);
    return log.steps.back().ms.value();
  };
  EXPECT_NEAR(mean_ms("time", [](int step) { return 1'700'000'000 + step / 2; }), 500, 50);
  EXPECT_NEAR(mean_ms("time (s)", [](int step) { return 1 + step / 2; }), 500, 50);
  EXPECT_NEAR(mean_ms("time (s)", [](int step) { return step == 0 ? 900 : 100 + step / 3; }), 120'000, 1);
}

TEST(StepTable, RefusesATimeWhoseSecondsAreNoNumber) {
  for (const char* seconds : {".", "x", "222222222222.0"}) {
    EXPECT_THAT(
        error_of(read_text(fmt::format("timestamp,step\n14/03/2026 7:00:01,1\n14/03/2026 7:00:{},2\n", seconds))),
        HasSubstr("is not a date with a time"));
  }
}

TEST(StepTable, ReadsRatesAndNan) {
  const JobLog log = log_of("step,loss,tokens/s\n1,2.5,9000\n2,NaN,9100\n");
  EXPECT_EQ(log.rate_unit, "tokens per s");
  EXPECT_EQ(log.steps[1].rate, 9100);
  EXPECT_EQ(log.first_nan->step, 2);
}

TEST(StepTable, DistrustsALastRowThatLooksCut) {
  const JobLog log = log_of("step,ms\n1,450.5\n2,452.5\n3,45");
  EXPECT_THAT(times_of(log.steps), ElementsAre(450.5, 452.5));
  EXPECT_TRUE(log.truncated);
}

TEST(StepTable, RefusesToGuess) {
  EXPECT_THAT(error_of(read_text("step,step_time\n1,0.45\n")), HasSubstr("'step_time' gives no unit"));
  EXPECT_THAT(error_of(read_text("step;ms\n1;1,450\n2;1,452\n")), HasSubstr("could be 1.45 or 1450"));
  EXPECT_THAT(error_of(read_text("step;ms\n1;987\n2;1.452\n")), HasSubstr("could be 1.452 or 1452"));
  EXPECT_THAT(error_of(read_text("step,ms\n1,450,5\n2,452,5\n")), HasSubstr("line 2 has more cells"));
  EXPECT_THAT(error_of(read_text("old_step_ms,new_step_ms\n450,460\n")), HasSubstr("keep one of them"));
  EXPECT_THAT(error_of(read_text("Step,good - tokens_per_sec,slow - tokens_per_sec\n1,900,600\n")),
              HasSubstr("--run-name"));
  EXPECT_THAT(error_of(read_text("step,ms\n1,0\n2,-4\n")), HasSubstr("above zero"));
}

TEST(StepTable, LeavesOtherTablesAlone) {
  for (const char* text : {"node_a,node_b,time_ms\nn1,n2,4.5\n", "iteration,time_us,busbw\n1,40.5,370\n",
                           "step,loss\n1,2.5\n", "step,seconds\n1,\n2,\n", "450\n452\n",
                           "2027-01-02T14:10:19Z step 0 time 1115.0 ms\n2027-01-02T14:10:20Z done\n",
                           "timestamp, power.draw [W], clocks.sm [MHz]\n1, 700, 1980\n"}) {
    EXPECT_FALSE(value_of(read_text(text))) << text;
  }
}

TEST(StepTable, ReadsALoneColumnAndSecondsToThreeDecimalCommas) {
  for (const char* text : {"seconds\n1.45\n1.452\n", "duration_ms\n1450\n1452\n", "step;seconds\n1;1,450\n2;1,452\n"})
    EXPECT_THAT(times_of(log_of(text).steps), Pointwise(DoubleNear(1e-9), {1450.0, 1452.0})) << text;
}

TEST(StepTable, ReadsAClockOfDatesAndPrefersTheGlobalStep) {
  for (const char* text : {"timestamp,step\n2026-05-20T07:00:01.250,1\n2026-05-20T07:00:02.500,2\n",
                           "_step,_timestamp,train/global_step\n0,1779260400.25,10\n1,1779260412.75,20\n"})
    EXPECT_THAT(times_of(log_of(text).steps), ElementsAre(DoubleNear(1250, 0.01))) << text;
}

/// Rows are 12 s apart, from 23:55 on 14 March 2026.
std::string clocked(std::string_view heading, std::string_view rest, std::string_view spelling) {
  std::string text = fmt::format("step,{}\n", heading);
  for (int step = 1; step <= 60; ++step) {
    const int second = 86'100 + 12 * step;
    const std::string time =
        fmt::format(fmt::runtime(spelling), 14 + second / 86'400, second / 3600 % 24, second / 60 % 60, second % 60,
                    46'095 + second / 86'400.0, 45'000 + 10.0 * step);
    text += fmt::format("{},{}{}\n", step, time, rest);
  }
  return text;
}

TEST(StepTable, TheClockCountsHoweverItsDatesAreSpelt) {
  for (const char* spelling :
       {"{0}/03/2026 {1:02}:{2:02}:{3:02}", "3/{0}/2026 {1}:{2:02}:{3:02}", "{0} Mar 2026 {1}:{2:02}:{3:02}",
        "2026-03-{0} {1}:{2:02}:{3:02}", "{1:02}:{2:02}:{3:02}"}) {
    SCOPED_TRACE(spelling);
    const auto twelve_seconds = AllOf(Not(IsEmpty()), Each(DoubleNear(12'000, 1)));
    EXPECT_THAT(times_of(log_of(clocked("timestamp", "", spelling)).steps), twelve_seconds);
    EXPECT_THAT(times_of(log_of(clocked("timestamp,step_time_s", ",10", spelling)).steps), twelve_seconds);
    EXPECT_THAT(times_of(log_of(clocked("timestamp,key,value", ",step_time_s,10", spelling)).steps), twelve_seconds);
  }
  EXPECT_THAT(error_of(read_text(clocked("timestamp,step_time_s", ",10", "3/{0}/2026 {1}:{2:02}"))),
              HasSubstr("have lost their seconds"));
}

TEST(StepClock, TheJournalsOwnTimesCount) {
  std::string text;
  for (int step = 1; step <= 50; ++step)
    text +=
        fmt::format("Mar  4 10:{:02}:00 node1 train[55]: iter {}: loss 2.5, time 50000.00ms, mfu 35.00%\n", step, step);
  EXPECT_NEAR(times_of(log_of(text).steps).at(9), 60'000, 1);
}

TEST(StepTable, TellsASpreadsheetsDaysFromSeconds) {
  EXPECT_NEAR(times_of(log_of(clocked("timestamp,step_time_s", ",10", "{4:.10f}")).steps).at(9), 12'000, 1);
  EXPECT_NEAR(times_of(log_of(clocked("timestamp,step_time_s", ",10", "{5:.1f}")).steps).at(9), 10'000, 1);
}

}  // namespace
}  // namespace onpar::joblog
