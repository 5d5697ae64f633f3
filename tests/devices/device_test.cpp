#include "devices/device_test.h"

#include "base/system.h"
#include "plan/backend.h"
#include "reference/evaluator.h"
#include "tensor/nodes.h"

namespace rondo::test {
namespace {

using reference::Array;
using reference::Number;

constexpr int kMismatchesShown = 6;

Shape coordinates(int64_t element, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) index[axis] = element % shape[axis];
  return index;
}

// The share of elements whose bound is within a tenth of their size, or of the array's typical size.
double decided_share(const Array& expected, DType type) {
  double typical = 0;
  for (const Number& number : expected) typical += std::isfinite(number.value) ? std::abs(number.value) : 0;
  typical /= static_cast<double>(expected.size());
  double decided = 0;
  for (const Number& number : expected) {
    const double allowed = is_float(type) ? std::max({typical, std::abs(number.value), 1e-4}) / 10 : 0;
    decided += number.error <= allowed ? 1 : 0;
  }
  return expected.empty() ? 1 : decided / static_cast<double>(expected.size());
}

// Empty if the reference admits every element.
std::string mismatches(const Tensor& result, const Array& expected,
                       const std::vector<std::string>& row_names) {
  std::vector<std::byte> bytes(byte_size(result.dtype(), result.numel()));
  result.read_bytes(bytes);
  const Array found = reference::decode(result.dtype(), bytes);
  if (found.size() != expected.size())
    return fmt::format("\n  {} elements, not {}", found.size(), expected.size());

  std::string report;
  int64_t count = 0;
  std::vector<int> shown(std::max<size_t>(row_names.size(), 1));
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    if (expected[i].admits(found[i].value)) continue;
    ++count;
    const Shape index = coordinates(i, result.shape());
    const bool named = !index.empty() && result.size(0) == std::ssize(row_names);
    if (shown[named ? index[0] : 0]++ >= kMismatchesShown) continue;
    report += fmt::format("\n  {}{} is {:.9g}, not {:.9g} within {:.3g}", named ? row_names[index[0]] : "",
                          to_string(index), found[i].value, expected[i].value, expected[i].error);
  }
  return count == 0 ? "" : fmt::format("{}\n  {} of {} elements differ", report, count, found.size());
}

void add_sources(reference::Sources& sources, const Input& input, const Tensor& tensor) {
  std::span<const std::byte> rest = input.bytes;
  for (const auto& memory : memories_of(tensor)) {
    const int64_t bytes = byte_size(input.type, numel(memory->shape));
    sources[memory] = reference::decode(input.type, rest.first(bytes));
    rest = rest.subspan(bytes);
  }
}

// The results, and then the inputs that could have changed.
Tensors observed(Tensors results, const Case& test_case, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!test_case.inputs[i].is_weights) results.push_back(inputs[i]);
  }
  return results;
}

}  // namespace

void DeviceTest::SetUp() {
  if (const std::string& problem = GetParam().problem; !problem.empty()) {
    ASSERT_FALSE(environment("RONDO_VALIDATE")) << problem;
    GTEST_SKIP() << problem;
  }
  device_ = GetParam().open();
}

void DeviceTest::TearDown() {
  if (turns_ > 0 && !has_run_ && !HasFailure()) GTEST_SKIP() << "its cases ran at other limits";
}

bool DeviceTest::leaves_to(gpu::VulkanLimits limits) {
  deals_ = false;
  return is_software() && GetParam().limits != limits;
}

// Cases go round in fours: the limits alternate with each, and the mode with every second one, so each device
// gets both modes. WebGPU's default limits take the even cases. The odd ones go to its native limits and to
// Vulkan's least, which compile much the same kernels as the default ones.
DeviceTest::Turn DeviceTest::next_turn() {
  const std::string_view test = testing::UnitTest::GetInstance()->current_test_info()->name();
  const size_t turn = test.find('/') + turns_++;  // So that tests of one case do not all go one way.
  const bool is_even = turn % 2 == 0;
  const bool is_webgpu = GetParam().webgpu_index >= 0;
  const bool is_least = GetParam().limits == gpu::VulkanLimits::Minimum;
  const bool takes_all = !deals_ || !(is_webgpu || is_least) || environment("RONDO_ALL_KERNELS");
  return {.is_dealt = !is_software() || takes_all || is_even == (is_webgpu && is_least),
          .is_shared = !is_software() || is_even == is_least,
          .is_compiled = (turn / 2 % 2 == 0) != is_least};
}

void DeviceTest::check(const Case& test_case) {
  const Turn turn = next_turn();
  const Modes one_mode = turn.is_compiled ? Modes::Compiled : Modes::Eager;
  if (turn.is_dealt) run(test_case, is_software() ? one_mode : Modes::Both);
}

void DeviceTest::sweep(const Case& test_case) {
  if (next_turn().is_dealt) run(test_case, is_software() ? Modes::Eager : Modes::Both);
}

void DeviceTest::compiled(const Case& test_case) {
  if (next_turn().is_dealt) run(test_case, Modes::Compiled);
}

void DeviceTest::share(const Case& test_case) {
  if (next_turn().is_shared) run(test_case, is_software() ? Modes::Eager : Modes::Both);
}

Tensor DeviceTest::upload(const Input& input) const {
  return (input.is_weights ? Tensor::from_weights : Tensor::from_bytes)(input.type, input.shape, input.bytes,
                                                                        device());
}

void DeviceTest::run(const Case& test_case, Modes modes) {
  has_run_ = true;
  const auto upload_all = [&] {
    Tensors tensors;
    for (const Input& input : test_case.inputs) tensors.push_back(upload(input));
    return tensors;
  };
  std::vector<Array> expected;
  size_t result_count = 0;
  const auto compare = [&](const Tensors& tensors, const char* mode, const std::string& plan) {
    std::string report;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::string lines = mismatches(tensors[i], expected.at(i), test_case.row_names);
      if (lines.empty()) continue;
      report += fmt::format("\n{} {}, {} {}:{}", i < result_count ? "result" : "input",
                            i < result_count ? i : i - result_count, name(tensors[i].dtype()),
                            to_string(tensors[i].shape()), lines);
    }
    if (!report.empty()) ADD_FAILURE() << test_case.name << ", " << mode << report << "\n" << plan;
  };

  // An error ends only its own case.
  const char* mode = "eager";
  try {
    Tensors inputs = upload_all();
    reference::Sources sources;
    for (size_t i = 0; i < inputs.size(); ++i) add_sources(sources, test_case.inputs[i], inputs[i]);
    Tensors results = test_case.function(inputs);
    result_count = results.size();
    Tensors eager = observed(std::move(results), test_case, inputs);
    std::vector<graph::NodePtr> roots;
    for (const Tensor& tensor : eager) roots.push_back(node_of(tensor));
    expected = reference::evaluate(roots, sources, device().backend().target());
    roots.clear();  // They would keep the device from updating in place.
    sources.clear();
    for (size_t i = 0; i < result_count; ++i) {
      EXPECT_GE(decided_share(expected[i], eager[i].dtype()), test_case.decided_share)
          << test_case.name << ": the reference's bounds on result " << i << " are too wide to say much";
    }
    if (modes != Modes::Compiled) compare(eager, mode, "");
    if (modes == Modes::Eager) return;
    eager.clear();  // What is still pending never runs.
    inputs.clear();

    mode = "compiled";
    inputs = upload_all();
    Program program([&](In /*none*/) { return test_case.function(inputs); });
    const Tensors compiled = observed(program.call({}), test_case, inputs);
    compare(compiled, mode, program.describe());
  } catch (const std::exception& error) {
    ADD_FAILURE() << test_case.name << ", " << mode << ": " << error.what();
  }
}

}  // namespace rondo::test
