// Draws a column from each row of scores, in two dispatches. `survey` spreads over the device and summarises each chunk
// of a row. `draw` has one workgroup for a row, and reads only the chunks whose largest score can matter. Nothing is
// sorted: each filter's threshold, and the draw itself, is a radix selection.
module sample;

__exported import expr;

public extern static const uint kChunkColumns;  // A multiple of 4 * kTeam.
public extern static const uint kMaxChunks;

static const uint kTeam = 32;
static const float kNoScore = -3.4e38;     // Finite, so that differences of scores never are NaN.
static const float kWholeWeight = 2.1e9;  // A row's total. Weights are integers, so their sums have no order.

struct Settings {
  float temperature, top_k, top_p, min_p, uniform_number;

  __init(Address table, uint row) {
    temperature = asfloat(table.load32(row * 20));
    top_k = asfloat(table.load32(row * 20 + 4));
    top_p = asfloat(table.load32(row * 20 + 8));
    min_p = asfloat(table.load32(row * 20 + 12));
    uniform_number = asfloat(table.load32(row * 20 + 16));
  }

  float4 weigh(float4 scores, float top) { return exp((scores - top) / max(temperature, 1e-30)); }
}

// Of one chunk, or of a whole row. `weight` and `logit_sum` are relative to the largest score and logit.
struct Summary {
  float top_score = kNoScore, weight = 0, top_logit = kNoScore, logit_sum = 0;
}

// Scores as integers in the same order.
uint4 ordered(float4 scores) {
  let bits = select(scores == 0, uint4(0), asuint(scores));
  return select(asint(bits) < 0, ~bits, bits | 0x80000000);
}

bool4 unusable(float4 x) { return or(is_nan(x), x == kInfinity); }

groupshared uint chunk_tops[kMaxChunks];  // Ordered.
groupshared uint live_chunks[kMaxChunks];
groupshared Atomic<uint> live_count;
groupshared Atomic<uint> fine_bins[256];
groupshared uint coarse_bins[16];

// Items with a key and a weight, four at a time.
interface IItems {
  uint quads();
  void get(uint quad, out uint4 keys, out uint4 weights);
}

// The largest key such that the items from it on weigh at least `amount` + `share` of them all. Keys have `bytes` bytes.
uint select_key<Items : IItems>(Items items, uint amount, float share, uint bytes, uint thread) {
  uint prefix = 0, missing = 0;
  for (uint pass = 0; pass < bytes; pass++) {
    let shift = (bytes - 1 - pass) * 8;
    for (uint bin = thread; bin < 256; bin += kThreads) fine_bins[bin].store(0);
    barrier();
    for (uint quad = thread; quad < items.quads(); quad += kThreads) {
      uint4 keys, weights;
      items.get(quad, keys, weights);
      [ForceUnroll] for (int i = 0; i < 4; i++) {
        if (weights[i] > 0 && keys[i] >> shift >> 8 == prefix) fine_bins[keys[i] >> shift & 0xFF].add(weights[i]);
      }
    }
    barrier();
    if (thread < 16) {
      uint sum = 0;
      [ForceUnroll] for (uint i = 0; i < 16; i++) sum += fine_bins[thread * 16 + i].load();
      coarse_bins[thread] = sum;
    }
    barrier();
    if (pass == 0) {
      uint total = 0;
      [ForceUnroll] for (uint i = 0; i < 16; i++) total += coarse_bins[i];
      missing = max(min(amount + uint(share * total), total), 1);
    }
    uint digit = 0, above = 0, passed = 0;
    [ForceUnroll] for (uint i = 15; i > 0; i--) {
      above += coarse_bins[i];
      if (above < missing) {
        passed = above;
        digit++;
      }
    }
    let coarse = 15 - digit;
    digit = 0;
    above = passed;
    [ForceUnroll] for (uint i = 15; i > 0; i--) {
      above += fine_bins[coarse * 16 + i].load();
      if (above < missing) {
        passed = above;
        digit++;
      }
    }
    missing -= passed;
    prefix = prefix << 8 | coarse * 16 + 15 - digit;
    barrier();
  }
  return prefix;
}

struct ChunkTops : IItems {
  uint chunks;

  uint quads() { return (chunks + 3) / 4; }
  void get(uint quad, out uint4 keys, out uint4 weights) {
    keys = uint4(chunk_tops[quad * 4], chunk_tops[quad * 4 + 1], chunk_tops[quad * 4 + 2], chunk_tops[quad * 4 + 3]);
    weights = uint4(live_columns(quad * 4, chunks));
  }
}

enum Question { Count, Weight, Position }

// The scores from `threshold` on, in the live chunks of one row.
struct Candidates : IItems {
  Address scores;
  uint offset, columns, live, threshold;
  Settings settings;
  float top, unit;
  Question question;

  uint quads() { return live * (kChunkColumns / 4); }
  void get(uint quad, out uint4 keys, out uint4 weights) {
    let column = live_chunks[quad / (kChunkColumns / 4)] * kChunkColumns + quad % (kChunkColumns / 4) * 4;
    let values = asfloat(scores.load128(offset + column * 4));
    keys = question == Question.Position ? columns - 1 - column - uint4(0, 1, 2, 3) : ordered(values);
    weights = question == Question.Count ? uint4(1) : uint4(settings.weigh(values, top) * unit + 0.5);
    weights = select(ordered(values) >= threshold, weights, uint4(0));
  }

  [mutating] void raise(uint new_threshold, uint chunks, uint thread) {
    threshold = max(threshold, new_threshold);
    barrier();
    if (thread == 0) live_count.store(0);
    barrier();
    for (uint chunk = thread; chunk < chunks; chunk += kThreads) {
      if (chunk_tops[chunk] >= threshold) live_chunks[live_count.add(1)] = chunk;
    }
    barrier();
    live = live_count.load();
  }
}

public struct Sampler<E : IExpr> {
  public E before;
  public uint rows;
  public Address settings_table, choices, log_probabilities;
  public Address scores;     // f32 [rows, chunks, kChunkColumns]
  public Address summaries;  // [rows, chunks]

  uint chunks() { return (before.columns() + kChunkColumns - 1) / kChunkColumns; }

  // A team for each chunk.
  public void survey(uint workgroup, uint thread) {
    static const uint kCount = kChunkColumns / kTeam / 4;
    let index = min(workgroup * (kThreads / kTeam) + thread / kTeam, rows * chunks() - 1);
    let row = index / chunks();
    let settings = Settings(settings_table, row);

    Pair values[kCount];
    Summary own = {};
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      let column = index % chunks() * kChunkColumns + (i * kTeam + thread % kTeam) * 4;
      let results = evaluate_at(before, row, min(column, (before.columns() - 1) & ~3u));
      let live = live_columns(column, before.columns());
      values[i] = Pair(select(live, results.first, float4(-kInfinity)), select(live, results.second, float4(-kInfinity)));
      let marked = select(or(unusable(values[i].first), unusable(values[i].second)), float4(kNaN), values[i].first);
      own.top_score = maximum(own.top_score, asfloat(combine(Reduction.MaxFloat, asuint(marked))));
      own.top_logit = max(own.top_logit, asfloat(combine(Reduction.MaxFloat, asuint(values[i].second))));
    }
    own.top_score = team_max<kTeam>(own.top_score, thread);
    own.top_logit = team_max<kTeam>(own.top_logit, thread);
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      scores.store128((index * kChunkColumns + (i * kTeam + thread % kTeam) * 4) * 4, asuint(values[i].first));
      own.weight += dot(settings.weigh(values[i].first, own.top_score), float4(1));
      own.logit_sum += dot(exp(values[i].second - own.top_logit), float4(1));
    }
    let summary = float4(own.top_score, team_sum<kTeam>(own.weight, thread), own.top_logit, team_sum<kTeam>(own.logit_sum, thread));
    if (thread % kTeam == 0) summaries.store128(index * 16, asuint(summary));
  }

  Summary summarize(uint row, Settings settings, uint thread) {
    static const uint kCount = kMaxChunks / kThreads;
    float4 parts[kCount];
    Summary whole = {};
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      let chunk = i * kThreads + thread;
      parts[i] = chunk < chunks() ? asfloat(summaries.load128((row * chunks() + chunk) * 16)) : float4(kNoScore, 0, kNoScore, 0);
    }
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      chunk_tops[i * kThreads + thread] = ordered(parts[i].xxxx).x;
      whole.top_score = maximum(whole.top_score, parts[i].x);
      whole.top_logit = max(whole.top_logit, parts[i].z);
    }
    whole.top_score = team_max<kThreads>(whole.top_score, thread);
    whole.top_logit = team_max<kThreads>(whole.top_logit, thread);
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      whole.weight += parts[i].y * settings.weigh(parts[i].xxxx, whole.top_score).x;
      whole.logit_sum += parts[i].w * exp(parts[i].z - whole.top_logit);
    }
    whole.weight = team_sum<kThreads>(whole.weight, thread);
    whole.logit_sum = team_sum<kThreads>(whole.logit_sum, thread);
    barrier();
    return whole;
  }

  uint first_candidate(Candidates candidates, uint thread) {
    uint latest = 0;
    for (uint quad = thread; quad < candidates.quads(); quad += kThreads) {
      uint4 keys, weights;
      candidates.get(quad, keys, weights);
      latest = max(latest, combine(Reduction.MaxUint, select(weights > 0, keys, uint4(0))));
    }
    return team_reduce<kThreads>(Reduction.MaxUint, latest, thread);
  }

  uint choose(uint row, Settings settings, Summary whole, uint thread) {
    let columns = before.columns();
    let top_key = ordered(float4(whole.top_score)).x;
    Candidates candidates = { scores, row * chunks() * kChunkColumns * 4, columns, 0, ordered(float4(kNoScore)).x,
                              settings, whole.top_score, kWholeWeight / whole.weight, Question.Position };
    if (!(settings.temperature > 0)) {
      candidates.raise(top_key, chunks(), thread);
      return columns - 1 - first_candidate(candidates, thread);
    }

    let cuts_k = settings.top_k >= 1 && settings.top_k < columns;
    if (cuts_k) {
      // The k largest scores are no smaller than the k largest of the chunks' tops.
      let k = uint(settings.top_k);
      candidates.raise(k <= chunks() ? select_key(ChunkTops(chunks()), k, 0, 4, thread) : 0, chunks(), thread);
      candidates.question = Question.Count;
      candidates.threshold = select_key(candidates, k, 0, 4, thread);
    }
    if (settings.top_p < 1) {
      candidates.question = Question.Weight;
      if (cuts_k) {
        candidates.threshold = select_key(candidates, 1, settings.top_p, 4, thread);
      } else {
        // Weights this small cannot all together make up what top_p leaves out.
        candidates.raise(key_of_weight((1 - settings.top_p) * whole.weight / columns, settings, whole), chunks(), thread);
        candidates.threshold = select_key(candidates, 1 + uint(settings.top_p * kWholeWeight), 0, 4, thread);
      }
    }
    candidates.raise(key_of_weight(settings.min_p, settings, whole), chunks(), thread);
    candidates.question = Question.Position;
    return columns - 1 - select_key(candidates, 1, settings.uniform_number, firstbithigh(columns) / 8 + 1, thread);
  }

  static uint key_of_weight(float weight, Settings settings, Summary whole) {
    return weight > 0 ? ordered(float4(whole.top_score + settings.temperature * min(log(weight), 0))).x : 0;
  }

  public void draw(uint row, uint thread) {
    let settings = Settings(settings_table, row);
    let whole = summarize(row, settings, thread);
    var choice = -1;
    var log_probability = kNaN;
    if (!is_nan(whole.top_score) && whole.weight > 0) {
      let column = min(choose(row, settings, whole, thread), before.columns() - 1);
      choice = int(column);
      log_probability = evaluate_at(before, row, column & ~3u).second[column % 4] - whole.top_logit - log(whole.logit_sum);
    }
    if (thread != 0) return;
    choices.store32(row * 4, asuint(choice));
    log_probabilities.store32(row * 4, asuint(log_probability));
  }
}
