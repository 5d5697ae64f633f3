#pragma once

#include <string>
#include <vector>

#include "io/gguf_writer.h"
#include "models/checkpoint.h"

// What a Hugging Face folder's JSON files say, as GGUF says it.
namespace rondo {

// Settings that GGUF keeps as tensors.
struct SettingTensor {
  std::string name;
  std::vector<float> values;
};

// The architecture's keys. Throws for one whose keys are not known, listing those that are.
std::vector<SettingTensor> add_model_keys(const Checkpoint& checkpoint, io::GgufKeys& keys);

// The tokenizer, the chat templates and the sampling defaults.
void add_text_keys(const Checkpoint& checkpoint, io::GgufKeys& keys);

}  // namespace rondo
