#pragma once

#include <gmock/gmock.h>

#include "base/json.h"
#include "base/result.h"
#include "support/scratch.h"

namespace onpar::plan {

/// The sizes of well-known models.
extern const Json llama_8b;
extern const Json llama_70b;
extern const Json mixtral;

Json changed(Json config, const Json& changes);

class Planning : public testing::Test {
 protected:
  /// The result document for "serve --tp 2 ...", with the config as its model. No value may hold a space.
  Result<Json> attempt(std::string_view call, const Json& config = {}, std::string_view brief = {});

  /// Its figures, with its verdict, its summary and the ids of its findings that did not pass.
  Json plan(std::string_view call, const Json& config = {}, std::string_view brief = {});

  std::string refusal(std::string_view call, const Json& config = {}, std::string_view brief = {});

  test::Scratch scratch;
};

/// The row of a table whose `key` is `name`. The test fails if there is none.
const Json& row_of(const Json& table, std::string_view key, std::string_view name);

MATCHER_P2(is_within, share, wanted, "") {
  return arg.is_number() && std::abs(arg.template get<double>() - wanted) <= share * std::abs(wanted);
}

}  // namespace onpar::plan
