#pragma once

#include <stdexcept>
#include <string>

#include "base/result.h"

namespace onpar::test {

/// The value of a result that must have one. Otherwise the test fails with the error's message.
template <typename T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::unwrap(std::move(result));
}

template <typename T>
std::string error_of(const Result<T>& result) {
  return result ? "(no error)" : result.error().message;
}

}  // namespace onpar::test
