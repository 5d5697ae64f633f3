#include "devices/device_test.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Sampling, false);

struct Settings {
  double temperature = 1;
  double top_k = 0;
  double top_p = 1;
  double min_p = 0;
};

const std::vector<Settings> kSettings = {
    {.temperature = 0},
    {},
    {.temperature = 0.3},
    {.top_k = 1},
    {.temperature = 3, .top_k = 3},
    {.temperature = 2, .top_k = 40},
    {.temperature = 1.5, .top_k = 3000},
    {.top_p = 0},
    {.top_p = 0.53},
    {.top_p = 0.97},
    {.temperature = 2, .min_p = 0.07},
    {.min_p = 1},
    {.temperature = 1e-4},
    {.temperature = 1.7, .top_k = 50, .top_p = 0.83, .min_p = 0.02},
};

Tensors draw(In in) {
  const auto [choice, log_probability] = sample(in[0], in[0], in[1]);
  return {choice, log_probability};
}

// Each of kSettings, `draws` times, on rows that `make_row` gives.
Case every_setting(Random& random, std::string name, int draws,
                   const std::function<std::vector<double>()>& make_row) {
  Case result = {.name = std::move(name), .function = draw};
  std::vector<double> scores;
  std::vector<double> settings;
  for (const Settings& s : kSettings) {
    for (int i = 0; i < draws; ++i) {
      const std::vector<double> row = make_row();
      scores.insert(scores.end(), row.begin(), row.end());
      const double u = i == 6 ? 0 : i == 7 ? 1 - 0x1p-24 : random.uniform();
      settings.insert(settings.end(), {s.temperature, s.top_k, s.top_p, s.min_p, u});
      result.row_names.push_back(fmt::format("temperature {}, top_k {}, top_p {}, min_p {}, u {:.9g} ",
                                             s.temperature, s.top_k, s.top_p, s.min_p, u));
    }
  }
  const int64_t rows = std::ssize(result.row_names);
  result.inputs = {values(F32, {rows, std::ssize(scores) / rows}, scores), values(F32, {rows, 5}, settings)};
  return result;
}

TEST_P(Sampling, EachFilterAtEveryVocabularySize) {
  for (const int64_t columns : {1, 5, 257, 4096, 49'152, 151'936}) {
    const Case test_case = every_setting(random_, fmt::format("{} columns", columns), columns > 5000 ? 1 : 12,
                                         [&] { return random_.normals(columns, 4); });
    columns == 49'152 ? check(test_case) : sweep(test_case);
  }
}

TEST_P(Sampling, FiltersKeepAllThatTie) {
  for (const int64_t columns : {7, 1500}) {
    sweep(every_setting(random_, fmt::format("{} whole numbers", columns), 12, [&] {
      std::vector<double> row = random_.normals(columns, 1.5, -1);
      for (double& score : row)
        score = std::max(std::min(std::round(score), 1.0), -9.0);  // Zeros of both signs.
      return row;
    }));
  }
  sweep(every_setting(random_, "all equal", 3, [] { return std::vector<double>(3001, -7); }));
}

TEST_P(Sampling, MaskedColumnsAreNeverDrawn) {
  for (const int kept_in : {2, 300}) {
    sweep(every_setting(random_, fmt::format("one in {} is left", kept_in), 8, [&] {
      std::vector<double> row = random_.normals(1000, 2, -50);
      for (int i = 0; i < 1000; ++i) row[i] = i % kept_in == 1 && i < 990 ? row[i] : -kInfinity;
      return row;
    }));
  }
}

TEST_P(Sampling, ABrokenRowFailsAlone) {
  int row_number = 0;
  sweep(every_setting(random_, "NaN, infinity, nothing finite, and sound", 4, [&] {
    std::vector<double> row = random_.normals(2500, 4);
    const int kind = row_number++ % 4;
    if (kind < 2) row[random_.between(0, 2499)] = kind == 0 ? kNan : kInfinity;
    if (kind == 2) row.assign(row.size(), -kInfinity);
    return row;
  }));
}

TEST_P(Sampling, TheLogProbabilityIsOfTheLogitsNotTheScores) {
  Case test_case = every_setting(random_, "penalised", 2, [&] { return random_.normals(3000, 4); });
  test_case.inputs.push_back(random_.integers({3000}, U8, 0, 1));
  test_case.function = [](In in) {
    const auto [choice, log_probability] = sample(where(in[2] != 0, in[0] * 0.5, in[0]), in[0], in[1]);
    return Tensors{choice, log_probability};
  };
  check(test_case);
}

}  // namespace
}  // namespace rondo::test
