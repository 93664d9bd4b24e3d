#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "bench/gpu/patterns.h"

// A node of H100s that needs no GPU. Its time is counted and not spent, and of every buffer only the first bytes are
// real, so that gigabytes cost nothing. $FAKE_GPU describes it, as in "gpus=8 slow=5":
//
//   gpus=N free_mib=N capability=N cuda=N nccl=N node=N  what it has
//   slow=GPU slow_link=GPU no_p2p=1           what is slow
//   wrong_copy=GPU wrong_both_ways=GPU wrong_product=GPU flaky_product=GPU biased_product=GPU wrong_sum=RANK
//   hang=GPU crash=GPU ecc=GPU hot=GPU hidden_user=GPU
//   busy=GPU                                  opening it aborts, without may_touch=1
//   hang_rank=RANK dead_rank=RANK broken_rank=RANK nvlink_percent=N
//   sockets=1 threads_hurt=1 tree_wins_mib=N wrong_tree=RANK   what there is to tune
//
// Ranks meet in a file under $TMPDIR.
namespace fake {

using Address = uint64_t;
using onpar::bench::Format;

inline constexpr size_t real_bytes = 256;

int setting(const std::string& name, int otherwise = -1);

struct Stream {
  int gpu = 0;
  double now_s = 0;
  bool is_second = false;  ///< It has waited for another stream, to run beside it.
};

/// Advances the stream by the time that the work takes at that rate.
void spend(Stream& stream, double amount, double rate);

std::string temporary_folder();

/// Leaves the id of the process in the file "hanging" there.
[[noreturn]] void hang();

struct Matrix {
  Format format;
  uint32_t seed = 0;
};

struct Product {
  Matrix left, right;
  Format result;
  uint64_t side = 0;
  float error = 0;
};

/// What memory is known to hold, by its first address. An element of a product is worked out when it is read.
std::map<Address, Matrix>& matrices();
std::map<Address, Product>& products();
bool read_product(void* target, Address source);

template <typename T>
T* at(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace fake
