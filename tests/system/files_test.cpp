#include "system/files.h"

#include <gmock/gmock.h>

#include "support/results.h"
#include "support/scratch.h"
#include "system/process.h"

namespace onpar {
namespace {

using namespace std::chrono_literals;
using test::value_of;
using testing::HasSubstr;

TEST(Files, AreListedInNaturalOrder) {
  const test::Scratch scratch;
  const std::vector<std::string> paths{scratch.write("a/z", ""), scratch.write("rank2", ""),
                                       scratch.write("rank10", "")};
  EXPECT_EQ(value_of(files_under(scratch.path())), paths);
}

TEST(Files, AWriteReplacesTheWholeFileOrSaysWhyNot) {
  const test::Scratch scratch;
  const std::string path = scratch.write("result", "an older and longer text");
  value_of(write_file(path, "new"));
  EXPECT_EQ(test::content_of(path), "new");
  EXPECT_THAT(value_of(files_under(scratch.path())), testing::ElementsAre(path));
  EXPECT_THAT(test::error_of(write_file(scratch.file("no/folder"), "")), HasSubstr("no/folder"));
}

TEST(Process, GivesBothStreamsAndTheExitCode) {
  const Finished finished =
      value_of(run_process({{"sh", "-c", R"(echo "$0"; echo err >&2; exit 7)", "$(not run)"}, 60s}));
  EXPECT_THAT(finished, testing::FieldsAre(7, false, false, "$(not run)\n", "err\n"));
  EXPECT_THAT(test::error_of(run_process({{"no-such-program"}, 60s})), HasSubstr("no-such-program"));
}

TEST(Process, IsBoundedInTimeAndOutput) {
  EXPECT_TRUE(value_of(run_process({{"sleep", "100"}, 50ms})).timed_out);
  const Finished loud = value_of(run_process({{"head", "-c", "1000000", "/dev/zero"}, 60s, 100}));
  EXPECT_TRUE(loud.overflowed);
  EXPECT_LE(loud.output.size(), 100);
}

}  // namespace
}  // namespace onpar
