#pragma once

#include <span>
#include <string>
#include <string_view>

#include "plan/expr.h"

namespace rondo::gpu {

// How the Slang library spells types and operations. Values are vectors of four.

std::string_view vector_type(DType type);   // "float4"
std::string_view element_type(DType type);  // An IElement: "F16".
std::string format_type(DType type);        // An IFormat: "Q4_K".

std::string from_bits(DType type, std::string_view bits);
std::string to_bits(DType type, std::string_view value);

// `from` is the type of the first argument, and `to` that of the result.
std::string spell(Op op, DType from, DType to, std::span<const std::string, 3> arguments);
std::string_view spell(Reduction reduction, DType type);

}  // namespace rondo::gpu
