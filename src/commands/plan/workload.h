#pragma once

#include "hardware/datasheet.h"
#include "plan/checkpoint/checkpoint.h"
#include "plan/constants.h"
#include "plan/settings.h"
#include "plan/worksheet.h"

/// What serving and training both start from: a model, and a chip.
namespace onpar::plan {

inline constexpr Key model_key{
    "model", Kind::path, "MODEL",
    "A config.json or its folder, a GGUF file, a name in the Hugging Face cache, or hf://ORG/NAME"};
inline constexpr Key parameters_key{"parameters", Kind::amount, "COUNT",
                                    "The size of a model whose architecture is not known, as in 70B"};
inline constexpr Key gpu_memory_key{"gpu-memory", Kind::size, "SIZE",
                                    "What CUDA reports for one GPU, in place of the data sheet's"};
inline constexpr Key constants_key{"constants", Kind::path, "FILE", "Constants that plan_fit.py fitted to other runs"};
inline constexpr Key currency_key{"currency", Kind::text, "CODE", "The currency of the prices, such as USD"};
inline constexpr Key price_key{"price", Kind::hourly_price, "MONEY", "The price of a GPU-hour"};

/// Outside PyTorch's allocator: the CUDA context, and NCCL's buffers once there are peers.
inline constexpr double context_bytes = 0.5 * 0x1p30;
inline constexpr double nccl_bytes = 1.85 * 0x1p30;

/// Reads --model or --parameters, and writes the model's own figures.
Result<Workload> read_workload(const Settings& settings, Worksheet& sheet);

/// Refuses a model whose count is not known, for what needs it.
Result<void> require_parameters(const Workload& workload);

/// The chip with that name, changed as --gpu-memory says. `key` is where the name was typed.
Result<hardware::Datasheet> read_chip(const Settings& settings, std::string_view name, std::string_view key = "gpu");

/// Those of --constants, or else the shipped ones.
Result<Constants> read_constants(const Settings& settings, Worksheet& sheet);

/// What CUDA sees of the chip, and where that figure comes from.
void assume_memory(const Settings& settings, const hardware::Datasheet& chip, Worksheet& sheet);

}  // namespace onpar::plan
