#include <algorithm>

#include "devices/device_test.h"
#include "tensor/inference.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Decode, false);
ON_EVERY_DEVICE(Prefill, true);

struct Heads {
  int64_t kv_heads, group, width;
  int64_t page_size = 64;
};

// Consecutive tokens of a sequence of its own, after `cached` earlier ones; or padding, if that is negative.
struct Stretch {
  int64_t cached;
  int64_t tokens = 1;
};

// The places of a case's inputs.
enum : uint8_t {
  kQuery,
  kKey,
  kValue,
  kKeys,
  kValues,
  kTable,
  kSequences,
  kPositions,
  kNormWeight,
  kAngles,
  kSinks
};

// Pages are shuffled, slots without a token hold NaN, and entries of the table without a page are garbage.
// So do the pages before a run's window.
std::vector<Input> paged_inputs(Random& random, Heads heads, const std::vector<Stretch>& runs,
                                double query_size, int64_t window = 0) {
  const auto pages_of = [&](Stretch run) {
    return run.cached < 0 ? 0 : (run.cached + run.tokens - 1) / heads.page_size + 1;
  };
  int64_t page_count = 1;
  int64_t table_width = 1;
  for (const Stretch& run : runs) {
    page_count += pages_of(run);
    table_width = std::max(table_width, pages_of(run) + 1);
  }
  const int64_t slot = heads.kv_heads * heads.width;
  std::vector<double> free_pages = random.permutation(page_count);
  std::vector<double> keys(page_count * heads.page_size * slot, kNan);
  std::vector<double> cached_values = keys;
  std::vector<double> table(runs.size() * table_width, 1e6);
  std::vector<double> sequences;
  std::vector<double> positions;
  for (int64_t sequence = std::ssize(runs); const Stretch& run : runs) {
    double* pages = &table[--sequence * table_width];
    for (int64_t page = 0; page < pages_of(run); ++page, free_pages.pop_back())
      pages[page] = free_pages.back();
    const int64_t seen = window > 0 ? std::max<int64_t>(run.cached + 1 - window, 0) : 0;
    for (int64_t p = seen - seen % heads.page_size; p < run.cached; ++p) {
      const int64_t start =
          (static_cast<int64_t>(pages[p / heads.page_size]) * heads.page_size + p % heads.page_size) * slot;
      std::ranges::copy(random.normals(slot), keys.begin() + start);
      std::ranges::copy(random.normals(slot), cached_values.begin() + start);
    }
    for (int64_t t = 0; t < run.tokens; ++t) {
      sequences.push_back(static_cast<double>(sequence));
      positions.push_back(static_cast<double>(run.cached < 0 ? -1 : run.cached + t));
    }
  }
  const int64_t tokens = std::ssize(positions);
  const Shape cache = {page_count, heads.page_size, heads.kv_heads, heads.width};
  return {random.normal({tokens, heads.kv_heads * heads.group, heads.width}, F32, query_size),
          random.normal({tokens, heads.kv_heads, heads.width}),
          random.normal({tokens, heads.kv_heads, heads.width}),
          values(F16, cache, keys),
          values(F16, cache, cached_values),
          values(I32, {std::ssize(runs), table_width}, table),
          values(I32, {tokens}, sequences),
          values(I32, {tokens}, positions),
          random.normal({heads.width}, F32, 0.2, 1),
          random.normal({tokens, 1, heads.width / 2})};
}

struct Form {
  bool decode = false;  // Each token has a sequence of its own, and says so.
  bool norm = false;
  std::optional<RopeLayout> rope;
  double query_size = 2;  // The scores' deviation.
  int64_t window = 0;
  bool sinks = false;
};

Tensor attend(In in, const Form& form) {
  const BatchInvariant invariant(!form.decode);
  const auto prepare = [&](Tensor x) {
    if (form.norm) x = rms_norm(x, in[kNormWeight]);
    return form.rope ? rope(x, cos(in[kAngles]), sin(in[kAngles]), *form.rope) : x;
  };
  const PagedTokens tokens = {in[kTable], in[kSequences], in[kPositions], form.decode};
  paged_write(in[kKeys], prepare(in[kKey]), tokens);
  paged_write(in[kValues], in[kValue], tokens);
  const float scale = 1 / std::sqrt(static_cast<float>(in[kQuery].size(2)));
  return paged_attention(prepare(in[kQuery]), in[kKeys], in[kValues], tokens,
                         PagedScores{scale, form.window, form.sinks ? in[kSinks] : Tensor()});
}

Case attention(Random& random, Heads heads, const std::vector<Stretch>& runs, Form form) {
  std::string name = fmt::format("{} x {} heads of {}, pages of {}, cached + new:", heads.kv_heads,
                                 heads.group, heads.width, heads.page_size);
  for (const Stretch& run : runs) name += fmt::format(" {}+{}", run.cached, run.tokens);
  std::vector<Input> inputs = paged_inputs(random, heads, runs, form.query_size, form.window);
  if (form.sinks) inputs.push_back(random.normal({heads.kv_heads * heads.group}, F32, 4, 4));
  return {name, std::move(inputs), [=](In in) { return Tensors{attend(in, form)}; }};
}

const std::vector<Heads> kHeads = {{1, 7, 80}, {2, 4, 128}, {1, 2, 256, 128}, {2, 1, 8}};
const std::vector<Heads> kMoreHeads = {{4, 1, 16},   {1, 8, 24},  {2, 6, 96, 256},
                                       {1, 16, 128}, {1, 71, 64}, {2, 2, 200}};

TEST_P(Decode, HeadWidthsAndGroups) {
  const std::vector<Stretch> runs = {{200}, {0}, {-1}, {64}};
  for (const Heads& heads : kHeads) share(attention(random_, heads, runs, {.decode = true}));
  if (is_software()) return;
  for (const Heads& heads : kMoreHeads) sweep(attention(random_, heads, runs, {.decode = true}));
}

TEST_P(Decode, ContextsAroundPagesAndSplits) {
  for (const int64_t cached : {0, 1, 62, 63, 64, 127, 255, 256, 1023, 1024, 4500}) {
    sweep(attention(random_, {3, 3, 64}, {{cached}}, {.decode = true}));
  }
}

TEST_P(Decode, ManySequences) {
  std::vector<Stretch> runs;
  for (int i = 0; i < 19; ++i) runs.push_back({i % 5 == 3 ? -1 : random_.between(0, 400)});
  sweep(attention(random_, {3, 3, 64}, runs, {.decode = true}));
  sweep(attention(random_, {3, 3, 64}, {{-1}}, {.decode = true}));
}

TEST_P(Decode, WindowsAndSinks) {
  for (const int64_t cached : {-1, 299, 300, 363, 2001})
    sweep(attention(random_, {2, 2, 32}, {{cached}}, {.decode = true, .window = 300, .sinks = true}));
  if (is_software()) return;
  for (const int64_t window : {1, 5, 64, 1000})
    sweep(attention(random_, {3, 3, 64}, {{1500}, {3}, {-1}, {127}}, {.decode = true, .window = window}));
}

TEST_P(Decode, NormsAndRopeFuseIntoTheAppend) {
  check(
      attention(random_, {2, 2, 128}, {{1500}}, {.decode = true, .norm = true, .rope = RopeLayout::Halves}));
  check(attention(random_, {2, 4, 64}, {{70}, {-1}, {5}}, {.decode = true, .rope = RopeLayout::Adjacent}));
}

TEST_P(Decode, AFewTokensOfOneSequence) {
  Case test_case = attention(random_, {2, 3, 64}, {{126, 3}}, {});
  test_case.function = [](In in) {
    const PagedTokens tokens = {in[kTable], in[kSequences], in[kPositions]};
    paged_write(in[kKeys], in[kKey], tokens);
    paged_write(in[kValues], in[kValue], tokens);
    return Tensors{
        (paged_attention(in[kQuery], in[kKeys], in[kValues], tokens, 0.1F) * 2 + in[kQuery]).to(F16)};
  };
  check(test_case);
}

TEST_P(Decode, ScoresBeyondTheRangeOfExp) {
  sweep(attention(random_, {3, 3, 64}, {{700}}, {.decode = true, .query_size = 100}));
}

TEST_P(Decode, IndicesBeyondTheirTablesAreClamped) {
  sweep({"a sequence, a position and two pages",
         {random_.normal({3, 9, 64}), random_.normal({3, 64, 3, 64}, F16),
          random_.normal({3, 64, 3, 64}, F16), values(I32, {2, 2}, {1, 77, -4, 1}),
          values(I32, {3}, {9, -3, 0}), values(I32, {3}, {100, 100, 5000})},
         [](In in) {
           return Tensors{paged_attention(in[0], in[1], in[2], {in[3], in[4], in[5]}, 0.2F)};
         }});
}

TEST_P(Decode, FeedsTheOutputProduct) {
  Case test_case = attention(random_, {2, 2, 64}, {{900}}, {.decode = true});
  test_case.inputs.push_back(random_.weights(Q8_0, 50, 256));
  test_case.function = [](In in) {
    return Tensors{linear(attend(in, {.decode = true}).flatten(1), in.back())};
  };
  check(test_case);
}

TEST_P(Decode, ModelSizes) {
  if (!is_gpu()) GTEST_SKIP() << "too slow without a GPU";
  check(attention(random_, {8, 4, 128}, {{8191}}, {.decode = true, .rope = RopeLayout::Adjacent}));
  check(attention(random_, {32, 1, 128}, {{2000}}, {.decode = true, .rope = RopeLayout::Adjacent}));
  check(attention(random_, {8, 4, 64}, std::vector<Stretch>(32, {300}),
                  {.decode = true, .rope = RopeLayout::Halves}));
}

TEST_P(Prefill, HeadWidthsAndGroups) {
  const std::vector<Stretch> runs = {{50, 37}};
  for (const Heads& heads : kHeads) share(attention(random_, heads, runs, {}));
  if (is_software()) return;
  for (const Heads& heads : kMoreHeads) sweep(attention(random_, heads, runs, {}));
}

TEST_P(Prefill, LengthsAroundTilesAndPages) {
  for (const Stretch run : {Stretch{0, 1}, {0, 16}, {0, 65}, {63, 2}, {64, 64}, {1, 150}, {3000, 9}}) {
    sweep(attention(random_, {3, 3, 64}, {run}, {}));
  }
}

TEST_P(Prefill, SequencesAndPaddingShareTiles) {
  sweep(attention(random_, {3, 3, 64}, {{0, 5}, {130, 21}, {-1, 3}, {64, 1}, {7, 1}, {0, 40}, {-1, 70}}, {}));
  sweep(attention(random_, {3, 3, 64}, {{-1, 20}}, {}));
}

TEST_P(Prefill, WindowsAndSinks) {
  const std::vector<Stretch> runs = {{200, 90}, {-1, 3}, {0, 50}};
  sweep(attention(random_, {2, 2, 32}, runs, {.window = 37, .sinks = true}));
  if (is_software()) return;
  for (const int64_t window : {1, 64, 137, 1000})
    sweep(attention(random_, {3, 3, 64}, runs, {.window = window}));
}

TEST_P(Prefill, AfterNormsAndRope) {
  check(attention(random_, {2, 2, 32}, {{10, 30}, {0, 9}}, {.norm = true, .rope = RopeLayout::Halves}));
}

TEST_P(Prefill, ScoresBeyondTheRangeOfExp) {
  sweep(attention(random_, {3, 3, 64}, {{200, 20}}, {.query_size = 40}));
}

TEST_P(Prefill, HowAPromptIsCutChangesNoBit) {
  constexpr int64_t kTokens = 150;
  const std::vector<Input> inputs = paged_inputs(random_, {3, 3, 64}, {{0, kTokens}}, 2);
  const auto in_pieces = [&](const std::vector<int64_t>& ends) {
    Tensors whole;
    for (const Input& input : inputs) whole.push_back(upload(input));
    std::vector<float> results;
    for (int64_t start = 0; const int64_t end : ends) {
      Tensors piece = whole;
      for (const int i : {kQuery, kKey, kValue, kSequences, kPositions})
        piece[i] = whole[i].slice(0, start, end);
      std::ranges::copy(attend(piece, {}).to_vector(), std::back_inserter(results));
      start = end;
    }
    return results;
  };
  EXPECT_EQ(in_pieces({1, 64, 77, 149, kTokens}), in_pieces({kTokens}));
}

TEST_P(Prefill, ModelSizes) {
  if (!is_gpu()) GTEST_SKIP() << "too slow without a GPU";
  check(attention(random_, {8, 4, 64}, {{0, 512}}, {.rope = RopeLayout::Adjacent}));
  check(attention(random_, {2, 4, 128}, {{4096, 128}}, {.norm = true, .rope = RopeLayout::Halves}));
}

}  // namespace
}  // namespace rondo::test
