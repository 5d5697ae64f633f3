#pragma once

#include <functional>
#include <string>

#include "io/hub/listing.h"

namespace rondo::io {

struct HubModel {
  std::string repository;  // "owner/name".
  std::string tag;         // "Q4_K_M", a GGUF file's name, or "".
  bool weights = true;
};

// Calls `provide` for each file of the listing that the model needs, which must then be in the folder
// `snapshot`. Returns the path of the model there.
std::string gather_model(const HubModel& model, const Listing& listing, const std::string& snapshot,
                         const std::function<void(const std::string& path, const HubFile& file)>& provide);

}  // namespace rondo::io
