#pragma once

#include <array>
#include <string_view>

namespace rondo {

// Chat models end a turn with these, whatever their files name as EOS.
constexpr auto kEndMarkers = std::to_array<std::string_view>(
    {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end|>", "<end_of_turn>",
     "<|endoftext|>", "<|end_of_text|>", "<|return|>", "<|call|>"});

}  // namespace rondo
