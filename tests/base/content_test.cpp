#include "base/content.h"

#include <gmock/gmock.h>

#include "base/gzip.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/parallel.h"
#include "support/results.h"

namespace onpar {
namespace {

using namespace std::string_literals;
using test::error_of;
using test::value_of;
using testing::HasSubstr;

Content content_in(std::string bytes, size_t chunk = SIZE_MAX) {
  return value_of(Content::open(std::make_unique<MemorySource>(std::move(bytes), chunk)));
}

TEST(Content, IsTheSameHoweverItWasSavedOrCut) {
  const std::string text = "caf\xc3\xa9 \xf0\x9f\x9a\x80\n";
  const std::string little =
      "\xff\xfe"
      "c\0a\0f\0\xe9\0 \0\x3d\xd8\x80\xde\n\0"s;
  for (const std::string& saved : {text, "\xef\xbb\xbf" + text, little, deflate_gzip(little),
                                   deflate_gzip(text.substr(0, 4)) + deflate_gzip(text.substr(4)) + "\0\0"s}) {
    for (size_t chunk = 1; chunk <= saved.size(); ++chunk) {
      Content content = content_in(saved, chunk);
      EXPECT_EQ(value_of(read_all(content, kib)), text);
      EXPECT_FALSE(content.truncated());
    }
  }
}

TEST(Content, ACutGzipStreamGivesItsStartAndSaysSo) {
  std::string text;
  for (int line = 0; line < 50'000; ++line) text += std::to_string(line) + "\n";
  const std::string saved = deflate_gzip(text);
  Content content = content_in(saved.substr(0, saved.size() / 2));
  const std::string start = value_of(read_all(content, mib));
  EXPECT_TRUE(content.truncated());
  EXPECT_TRUE(start.size() > text.size() / 3 && text.starts_with(start));
}

TEST(Content, RefusesWhatInflatesBeyondReason) {
  const std::string member = deflate_gzip(std::string(8 * mib, ' '));
  std::string saved;
  for (int copy = 0; copy < 70; ++copy) saved += member;
  Content content = content_in(saved);
  std::string buffer(mib, '\0');
  Result<size_t> count = 1;
  while (count && *count > 0) count = content.read(buffer);
  EXPECT_THAT(error_of(count), HasSubstr("200 times its size"));
}

TEST(Lines, EndAtAnyBreakAndLoseTheirColour) {
  const std::string text = "one\r\n\x1b[31mtwo\x1b[0m\nbar\rbar again\nlast";
  for (size_t chunk = 1; chunk <= text.size(); ++chunk) {
    MemorySource source(text, chunk);
    std::string seen;
    value_of(for_each_line(source, [&](const Line& line) {
      seen += fmt::format("{}:{}{}", line.number, line.text, line.ended ? "|" : "");
    }));
    EXPECT_EQ(seen, "1:one|2:two|3:bar|3:bar again|4:last") << chunk;
  }
}

TEST(Json, RefusesDeepNestingAndForgivesWrongTypes) {
  EXPECT_THAT(error_of(parse_json(std::string(65, '[') + std::string(65, ']'))), HasSubstr("64"));
  const Json json = value_of(parse_json(R"({"ms": "fast", "list": 3})"));
  EXPECT_EQ(number_at(json, "ms"), std::nullopt);
  EXPECT_TRUE(array_at(json, "list").empty());
}

TEST(Parallel, VisitsEachIndexOnceAndHandsOnAFailure) {
  std::vector<int> visits(1000);
  parallel_for(visits.size(), 4, [&](size_t index) { ++visits[index]; });
  EXPECT_THAT(visits, testing::Each(1));
  EXPECT_THROW(parallel_for(100, 4, [&](size_t index) { visits.at(20 * index) = 0; }), std::out_of_range);
}

}  // namespace
}  // namespace onpar
