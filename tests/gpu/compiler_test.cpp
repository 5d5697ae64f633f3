#include "gpu/compiler.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstring>

#include "base/files.h"
#include "rondo/error.h"
#include "support/scratch.h"

namespace rondo::gpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

std::vector<KernelSource> library(int addend = 1001) {
  return {{"scaled_sum",
           "import base_value;\n"
           "public extern static const uint kScale;\n"
           "public uint scaled_sum(uint x) { return x * kScale + base_value(x); }"},
          {"base_value", fmt::format("public uint base_value(uint x) {{ return (x ^ MASK) + {}; }}", addend)},
          {"broken", "public uint broken() { return no_such_name; }"}};
}

KernelSource kernel(int scale) {
  return {"scale", fmt::format(R"(import scaled_sum;
    export static const uint kScale = {};
    [shader("compute")] [numthreads(32, 1, 1)]
    void main(uniform RWStructuredBuffer<uint> y, uint i : SV_GroupIndex) {{ y[i] = scaled_sum(i); }})",
                               scale)};
}

std::string text(const std::vector<std::byte>& code) {
  return {reinterpret_cast<const char*>(code.data()), code.size()};
}

std::string compile_one(Compiler&& compiler, const KernelSource& source) {
  return text(compiler.compile({&source, 1}).at(0));
}

const Compiler::Defines kDefines = {{"MASK", "2002"}};

class CompilerTest : public testing::Test {
 protected:
  test::ScratchCache cache_;
};

TEST_F(CompilerTest, WritesSpirv15) {
  const std::string code = compile_one({Language::Spirv, kDefines, library()}, kernel(3003));
  std::array<uint32_t, 2> header = {};
  ASSERT_GT(code.size(), sizeof(header));
  std::memcpy(header.data(), code.data(), sizeof(header));
  EXPECT_EQ(header[0], 0x07230203U);
  EXPECT_EQ(header[1], 0x00010500U);
}

TEST_F(CompilerTest, WritesEachSourceLanguage) {
  for (const auto& [language, mark] :
       {std::pair(Language::Wgsl, "@compute"), std::pair(Language::Cuda, "__global__"),
        std::pair(Language::Metal, "[[kernel]]")}) {
    EXPECT_THAT(compile_one({language, kDefines, library()}, kernel(3003)),
                AllOf(HasSubstr(mark), HasSubstr("1001"), HasSubstr("2002"), HasSubstr("3003")));
  }
}

TEST_F(CompilerTest, EachKernelOfABatchGetsItsOwnConstants) {
  std::vector<KernelSource> kernels;
  for (int i = 0; i < 80; ++i) kernels.push_back(kernel(7000 + i % 70));
  const auto code = Compiler(Language::Wgsl, kDefines, library()).compile(kernels);
  for (int i = 0; i < 80; ++i) EXPECT_THAT(text(code.at(i)), HasSubstr(std::to_string(7000 + i % 70)));
  EXPECT_EQ(cache_.files().size(), 70U);
}

TEST_F(CompilerTest, AChangedLibraryOrDefineIsCompiledAgain) {
  compile_one({Language::Wgsl, kDefines, library()}, kernel(3003));
  EXPECT_THAT(compile_one({Language::Wgsl, kDefines, library(4004)}, kernel(3003)),
              AllOf(HasSubstr("4004"), Not(HasSubstr("1001"))));
  EXPECT_THAT(compile_one({Language::Wgsl, {{"MASK", "5005"}}, library()}, kernel(3003)),
              AllOf(HasSubstr("5005"), Not(HasSubstr("2002"))));
}

TEST_F(CompilerTest, ADamagedOrUnwritableCacheChangesNoResult) {
  const std::string expected = compile_one({Language::Wgsl, kDefines, library()}, kernel(3003));
  const std::string file = cache_.files().at(0);
  const std::string whole = read_file(file);
  write_file_atomically(file, whole.substr(0, whole.size() / 2));
  EXPECT_EQ(compile_one({Language::Wgsl, kDefines, library()}, kernel(3003)), expected);
  EXPECT_EQ(read_file(file), whole);

  const test::ScopedVariable below_a_file("RONDO_CACHE_DIR", file + "/cache");
  EXPECT_EQ(compile_one({Language::Wgsl, kDefines, library()}, kernel(3003)), expected);
}

TEST_F(CompilerTest, ErrorsCarryTheDiagnostics) {
  Compiler compiler(Language::Spirv, kDefines, library());
  const auto compile = [&](const std::string& source) {
    return [&compiler, source] { compiler.compile(std::array{KernelSource{"faulty", source}}); };
  };
  EXPECT_THAT(compile("void main() { undeclared(); }"),
              ThrowsMessage<Error>(AllOf(HasSubstr("faulty"), HasSubstr("undeclared"))));
  EXPECT_THAT(compile("import absent;"), ThrowsMessage<Error>(HasSubstr("absent")));
  EXPECT_THAT(compile("void other() {}"), ThrowsMessage<Error>(HasSubstr("main")));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(compile("import broken;"),
                ThrowsMessage<Error>(AllOf(HasSubstr("broken.slang"), HasSubstr("no_such_name"))));
  }
  EXPECT_TRUE(cache_.files().empty());
  EXPECT_FALSE(compiler.compile(std::array{kernel(1)}).at(0).empty());
}

// In a fresh process, which has not loaded Slang.
TEST(CompilerDeathTest, AMissingSlangSaysWhatToDo) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto compile = [] {
    const test::ScopedVariable missing("RONDO_SLANG_LIBRARY", "/absent/libslang.so");
    try {
      compile_one({Language::Wgsl, kDefines, library()}, kernel(1));
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::exit(1);
    }
  };
  EXPECT_EXIT(compile(), testing::ExitedWithCode(1), "need the Slang compiler.*/absent/libslang.so");
}

TEST_F(CompilerTest, ACachedKernelIsNotCompiledAgain) {
  const std::string expected = compile_one({Language::Wgsl, kDefines, library()}, kernel(3003));
  // Compiling would replace the file, and so part it from the link.
  const std::string file = cache_.files().at(0);
  std::filesystem::create_hard_link(file, cache_.path() + "/link");
  EXPECT_EQ(compile_one({Language::Wgsl, kDefines, library()}, kernel(3003)), expected);
  EXPECT_EQ(std::filesystem::hard_link_count(file), 2U);
}

}  // namespace
}  // namespace rondo::gpu
