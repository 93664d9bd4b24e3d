#include <cstdio>
#include <exception>
#include <new>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/parser.h"

int main(int argc, char** argv) {
  using namespace onpar;
  try {
    const Result<cli::ExitCode> code = cli::dispatch(cli::all_commands(), argc, argv);
    if (code) return static_cast<int>(*code);
    std::fprintf(stderr, "onpar: %s\n", printable(code.error().message).c_str());
  } catch (const std::bad_alloc&) {
    std::fputs("onpar: the input needs more memory than this process may use\n", stderr);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "onpar: internal error, please report it: %s\n", failure.what());
  }
  return static_cast<int>(cli::ExitCode::bad_call);
}
