#pragma once

#include <optional>
#include <string>

#include "cli/commands.h"
#include "generate/language_model.h"
#include "generate/text_encoder.h"

namespace rondo::cli {

enum class Files : uint8_t { All, WithoutWeights };

// The model's path, after any download.
std::string fetch(const std::string& name, Files files = Files::All);

// What `--device` says, or else $RONDO_DEVICE, or else "auto".
std::string device_name(const std::optional<std::string>& option);

// Sets the number of threads, and opens the devices.
LoadOptions prepare_device(const ModelOptions& options);

// Says on standard error which device is in use.
void announce(const Device& device);

// These prepare the device, show progress, and announce the device at the end.
LanguageModel load_model(const ModelOptions& options);
TextEncoder load_encoder(const ModelOptions& options);
Engine load_engine(const Checkpoint& checkpoint, const ModelOptions& options);

}  // namespace rondo::cli
