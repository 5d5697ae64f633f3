// Attention and its gradients on cooperative matrices. A subgroup keeps kM of its own tokens in registers.
// The other side is staged in shared memory kTileTokens at a time, and multiplied kStepTokens at a time.
module dense_attention_cooperative;

__exported import dense_attention;
__exported import matrix_layout;

// Loops over a thread's share of a Sums, and of a RowValues. On Vulkan, only the driver knows their sizes,
// and unless it unrolls them the matrices leave the registers.
#if CUDA
#define EACH_ELEMENT(e) [ForceUnroll] for (int e = 0; e < 8; e++)
#define EACH_SLOT(slot) [ForceUnroll] for (int slot = 0; slot < 2; slot++)
#else
#define EACH_ELEMENT(e) [unroll] for (int e = 0; e < Sums.GetLength(); e++)
#define EACH_SLOT(slot) EACH_ELEMENT(slot)
#endif

public extern static const uint kTileTokens, kStepTokens;
public extern static const uint kPaddedKey, kPaddedValue;  // Widths in whole matrices, and whole slices.
public extern static const uint kStages;
public extern static const bool kCopies;  // Tiles go straight to the idle one of two stages.

static const float kSlack = 8;  // In base 2. Weights stay within f16.

static const uint kOwnTokens = kThreads / kLanes * kM;
static const uint kAcross = kStepTokens / kN, kDepth = kStepTokens / kK;

// A stage has rows like a key's, rows like a value's, and planes of Terms. The extra word of each pitch keeps
// neighbouring rows in different banks.
static const uint kKeyPitch = kPaddedKey / 8 + 1, kValuePitch = kPaddedValue / 8 + 1;
static const uint kValues = kTileTokens * kKeyPitch;
static const uint kTerms = kValues + kTileTokens * kValuePitch;
static const uint kPlaneWords = kTileTokens / 4;
static const uint kStageWords = kTerms + Terms.kCount * kPlaneWords;

typealias Scores = Sums[kAcross];
typealias Factors = Left[kAcross * kN / kK];

// One thread's words of kRows rows in a stage, on their way there.
struct Transfer<let kRows : uint, let kRowWords : uint> {
  static const uint kCount = (kRows * kRowWords + kThreads - 1) / kThreads;

  uint4 words[kCount];

  static bool covers(uint index) { return kRows * kRowWords % kThreads == 0 || index < kRows * kRowWords; }

  // Elements have `bytes` each. Words from number `live` of a row on repeat the one before.
  [mutating] void fetch(Rows rows, uint bytes, uint first_row, uint live, uint at, uint pitch, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      let index = i * kThreads + thread;
      let from = rows.offset(first_row + index / kRowWords) * bytes + min(index % kRowWords, live - 1) * 16;
      if (!kCopies) {
        words[i] = rows.address.load128(from);
      } else if (covers(index)) {
        copy_word(at + index / kRowWords * pitch + index % kRowWords, rows.address, from, true);
      }
    }
  }

  void store(uint at, uint pitch, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      let index = i * kThreads + thread;
      if (!kCopies && covers(index)) store_word(at + index / kRowWords * pitch + index % kRowWords, words[i]);
    }
  }
}

// The other side of one head: keys and values, or queries, the gradients of their outputs, and their terms.
struct Stream<let kHasTerms : bool> {
  Rows like_keys, like_values, planes;
  Transfer<kTileTokens, kPaddedKey / 8> first = {};
  Transfer<kTileTokens, kPaddedValue / 8> second = {};
  Transfer<Terms.kCount, kPlaneWords> terms = {};

  [mutating] void fetch(uint position, uint stage, uint thread) {
    first.fetch(like_keys, 2, position, kKeyWidth / 8, stage, kKeyPitch, thread);
    second.fetch(like_values, 2, position, kValueWidth / 8, stage + kValues, kValuePitch, thread);
    if (!kHasTerms) return;
    var rest = planes;
    rest.start += position;
    terms.fetch(rest, 4, 0, (planes.stride - position) / 4, stage + kTerms, kPlaneWords, thread);
  }

  // Returns once the whole workgroup's words are in the stage.
  void land(uint stage, uint thread) {
    if (kStages == 1) barrier();
    first.store(stage, kKeyPitch, thread);
    second.store(stage + kValues, kValuePitch, thread);
    if (kHasTerms) terms.store(stage + kTerms, kPlaneWords, thread);
    await_copies();
    barrier();
  }
}

// What a subgroup knows of its place.
struct Subgroup {
  Layout layout;
  Share share;
  Band band;
  uint first;  // Of its own tokens.
  uint thread;

  __init(Share of_workgroup, Band of_side, uint index) {
    layout = Layout(kStages * kStageWords, index);
    share = of_workgroup;
    band = of_side;
    first = share.first + same_in_lanes(index / kLanes) * kM;
    thread = index;
  }

  // The thread's row of the patch.
  uint token() { return first + thread % kLanes / kSharers; }
  bool leads_row() { return thread % kSharers == 0; }

  uint begin() { return band.begin(share.first) / kStepTokens * kStepTokens; }
  uint end() { return band.end(share.first, kOwnTokens); }

  RowValues broadcast(float value) { return RowValues(layout.patch.broadcast(value)); }

  // Turns the products with the tokens from `position` into scores.
  void score(inout Scores scores, Scoring scoring, uint position, bool owns_queries) {
    if (!kScalesLate) {
      let places = layout.places();
      EACH_ELEMENT(e) {
        UNROLL for (uint s = 0; s < kAcross; s++) {
          let own = first + places.row(e);
          let streamed = position + s * kN + places.column(e);
          scores[s][e] =
              scoring.score(scores[s][e], owns_queries ? own : streamed, owns_queries ? streamed : own);
        }
      }
    }
    if (band.covers(first, kM, position, kStepTokens)) return;
    let places = layout.places();
    EACH_ELEMENT(e) {
      UNROLL for (uint s = 0; s < kAcross; s++) {
        let meets = band.meets(first + places.row(e), position + s * kN + places.column(e));
        scores[s][e] = meets ? scores[s][e] : -kInfinity;
      }
    }
  }

  Factors round(Scores scores) {
    Factors factors;
    layout.round(scores, factors);
    return factors;
  }
}

interface IPass {
  // Takes in the tokens from `position`, which start at row `row` of a stage.
  [mutating] void step(Subgroup subgroup, Scoring scoring, uint position, uint stage, uint row);
}

// The caller has started to fetch the first tile.
void sweep<Pass : IPass, let kHasTerms : bool>(
    inout Pass pass, inout Stream<kHasTerms> stream, Subgroup subgroup, Scoring scoring) {
  let begin = subgroup.band.begin(subgroup.first);
  let end = subgroup.band.end(subgroup.first, kM);
  uint stage = 0;
  [loop] for (uint start = subgroup.begin(); start < subgroup.end(); start += kTileTokens) {
    let next_stage = (kStages - 1) * kStageWords - stage;
    stream.land(stage, subgroup.thread);
    if (start + kTileTokens < subgroup.end()) stream.fetch(start + kTileTokens, next_stage, subgroup.thread);
    [loop] for (uint row = 0; row < kTileTokens; row += kStepTokens) {
      let position = start + row;
      if (position >= end || position + kStepTokens <= begin) continue;
      pass.step(subgroup, scoring, position, stage, row);
    }
    stage = next_stage;
  }
}

Stream<kHasTerms> start_stream<let kHasTerms : bool>(Subgroup subgroup, Rows like_keys, Rows like_values,
                                                      Rows planes) {
  var stream = Stream<kHasTerms>(like_keys, like_values, planes);
  if (subgroup.begin() < subgroup.end()) stream.fetch(subgroup.begin(), 0, subgroup.thread);
  return stream;
}

// A thread's words of its subgroup's own tokens, as they pass through the patch. Zeros pad them.
struct OwnWords<let kWidth : uint, let kPadded : uint> {
  static const uint kRowWords = (kPadded + 2 * kN - 1) / (2 * kN) * kOwnQuads;

  uint4 words[kRowWords];

  __init(Rows rows, Subgroup subgroup) {
    UNROLL for (uint i = 0; i < kRowWords; i++) {
      let column = i / kOwnQuads * 2 * kN + subgroup.layout.patch.column * 2 + i % kOwnQuads * 8;
      let start = rows.offset(subgroup.token());
      let word = rows.address.load128((start + min(column, kWidth - 8)) * 2);
      words[i] = column < kWidth ? word : uint4(0);
    }
  }

  // The product of the two rows.
  float dot_row(This other, uint thread) {
    var sums = float2(0);
    UNROLL for (uint w = 0; w < kRowWords; w++) {
      [ForceUnroll] for (uint e = 0; e < 4; e++) {
        sums += Operand.unpack(words[w][e]) * Operand.unpack(other.words[w][e]);
      }
    }
    return team_sum<kSharers>(sums.x + sums.y, thread);
  }
}

typealias KeyWords = OwnWords<kKeyWidth, kPaddedKey>;
typealias ValueWords = OwnWords<kValueWidth, kPaddedValue>;

// A subgroup's own tokens, as left sides.
struct Held<let kWidth : uint, let kPadded : uint> {
  static const uint kLefts = kPadded / kK;

  Left lefts[kLefts];

  __init(OwnWords<kWidth, kPadded> own, Patch patch) {
    UNROLL for (uint k = 0; k < kLefts; k++) {
      if (k % kLeftsInPair == 0) {
        subgroup_barrier();
        UNROLL for (uint w = 0; w < kOwnQuads; w++) {
          store_word(patch.own + w, own.words[k / kLeftsInPair * kOwnQuads + w]);
        }
        subgroup_barrier();
      }
      lefts[k] = load_left(patch.base + k % kLeftsInPair * kK / 8, kPatchPitch);
    }
  }

  // By the transposes of a step's rows.
  Scores multiply(uint at) {
    static const uint kPitch = kPadded / 8 + 1;
    Scores products;
    UNROLL for (uint s = 0; s < kAcross; s++) products[s] = Sums(0.0);
    UNROLL for (uint k = 0; k < kLefts; k++) {
      UNROLL for (uint j = 0; j < kAcross; j++) {
        let right = load_right_transposed(at + j * kN * kPitch + k * kK / 8, kPitch);
        products[j] = multiply_add(lefts[k], right, products[j]);
      }
    }
    return products;
  }
}

// A slice of a subgroup's results.
struct Totals<let kSlice : uint> {
  static const uint kColumns = kSlice / kN;

  Sums sums[kColumns];

  __init() {
    UNROLL for (uint i = 0; i < kColumns; i++) sums[i] = Sums(0.0);
  }

  [mutating] void scale(RowValues factors) {
    EACH_ELEMENT(e) {
      let factor = factors.values[RowValues.slot(e)];
      UNROLL for (uint j = 0; j < kColumns; j++) sums[j][e] *= factor;
    }
  }

  // The factors by a step's rows.
  [mutating] void add(Factors factors, uint at, uint pitch, uint slice) {
    UNROLL for (uint k = 0; k < kDepth; k++) {
      UNROLL for (uint j = 0; j < kColumns; j++) {
        let right = load_right(at + k * kK * pitch + (slice * kSlice + j * kN) / 8, pitch);
        sums[j] = multiply_add(factors[k], right, sums[j]);
      }
    }
  }

  // Neighbouring threads take neighbouring quads, so that they fill whole sectors of memory. The loops stay
  // rolled, since each copy of the expression would add to the time to compile.
  void write<After : IExpr>(Result<After> result, Subgroup subgroup, float factor) {
    let patch = subgroup.layout.patch;
    [loop] for (uint s = 0; s < kColumns; s++) {
      UNROLL for (uint k = 0; k < kColumns; k++) {
        if (k == s) patch.put(sums[k]);
      }
      [loop] for (uint i = 0; i < kOwnQuads; i++) {
        let row = (i * kLanes + subgroup.thread % kLanes) / (kN / 4);
        let quad = subgroup.thread % (kN / 4);
        result.write(subgroup.share, subgroup.first + row, subgroup.share.slice * kSlice + s * kN + quad * 4,
                     asfloat(load_word(patch.base + row * kPatchPitch + quad)) * factor);
      }
    }
  }
}

struct OutputPass : IPass {
  Held<kKeyWidth, kPaddedKey> queries;
  Totals<kValueSlice> outputs;
  RowValues references, seeds;
  RowValues totals;  // In parts.

  __init(Attention a, Subgroup subgroup) {
    let rows = a.query.rows(subgroup.share.batch, subgroup.share.head);
    queries = Held<kKeyWidth, kPaddedKey>(KeyWords(rows, subgroup), subgroup.layout.patch);
    outputs = Totals<kValueSlice>();
    references = RowValues(kNoScore);
    totals = RowValues(0.0);
    let seed = a.seed(subgroup.share, subgroup.token());
    seeds = kDrops ? subgroup.broadcast(asfloat(seed)) : RowValues(0.0);
  }

  // Softmax needs only a reference that is close enough. They are raised when a score passes one by kSlack,
  // which after the first keys is rare; until then no thread needs another's scores.
  [mutating] void raise(Scores scores, Scoring scoring, Patch patch) {
    var excess = 0.0;
    var tops = RowValues(-kInfinity);
    EACH_ELEMENT(e) {
      let slot = RowValues.slot(e);
      UNROLL for (uint j = 0; j < kAcross; j++) {
        tops.values[slot] = max(tops.values[slot], scores[j][e]);
      }
    }
    EACH_SLOT(slot) {
      let reference = references.values[slot];
      excess = max(excess, scoring.doublings(reference, scoring.raised(reference, tops.values[slot])));
    }
    if (!any_lane(excess > kSlack)) return;
    var decays = tops.reduce(true, patch);
    EACH_SLOT(slot) {
      let raised = scoring.raised(references.values[slot], decays.values[slot]);
      decays.values[slot] = exp2(-scoring.doublings(references.values[slot], raised));
      references.values[slot] = raised;
      totals.values[slot] *= decays.values[slot];
    }
    outputs.scale(decays);
  }

  [mutating] void step(Subgroup subgroup, Scoring scoring, uint position, uint stage, uint row) {
    var scores = queries.multiply(stage + row * kKeyPitch);
    subgroup.score(scores, scoring, position, true);
    raise(scores, scoring, subgroup.layout.patch);
    let places = subgroup.layout.places();
    EACH_ELEMENT(e) {
      let slot = RowValues.slot(e);
      UNROLL for (uint j = 0; j < kAcross; j++) {
        let weight = scoring.weight(scores[j][e], references.values[slot]);
        totals.values[slot] += weight;
        let kept = scoring.keeps(asuint(seeds.values[slot]), position + j * kN + places.column(e));
        scores[j][e] = kept ? weight : 0;
      }
    }
    let weights = subgroup.round(scores);
    outputs.add(weights, stage + kValues + row * kValuePitch, kValuePitch, subgroup.share.slice);
  }
}

public void attend<After : IExpr>(Attention a, Result<After> output, uint workgroup, uint thread) {
  let share = a.share_of_queries(workgroup, kOwnTokens);
  let subgroup = Subgroup(share, a.band_of_queries(), thread);
  let keys = a.key.rows(share.batch, share.head / a.group);
  var stream = start_stream<false>(subgroup, keys, a.value.rows(share.batch, share.head / a.group), keys);
  var pass = OutputPass(a, subgroup);
  sweep(pass, stream, subgroup, a.scoring(share.batch, share.head));

  let patch = subgroup.layout.patch;
  var totals = pass.totals.reduce(false, patch);
  let total = totals.own(patch);
  let reference = pass.references.own(patch);
  if (subgroup.leads_row()) a.store_log_sum(share, subgroup.token(), reference, total);
  EACH_SLOT(slot) totals.values[slot] = a.normalizer(totals.values[slot]);
  pass.outputs.scale(totals);
  pass.outputs.write(output, subgroup, 1);
}

struct QueryPass : IPass {
  Held<kKeyWidth, kPaddedKey> queries;
  Held<kValueWidth, kPaddedValue> gradients;
  Totals<kKeySlice> of_queries;
  RowValues shifts, along_outputs, references, seeds;

  __init(Attention a, Incoming incoming, Subgroup subgroup) {
    let share = subgroup.share;
    let query_words = KeyWords(a.query.rows(share.batch, share.head), subgroup);
    let gradient_words = ValueWords(incoming.gradient.rows(share.batch, share.head), subgroup);
    let output_words = ValueWords(incoming.output.rows(share.batch, share.head), subgroup);
    let terms = a.terms(share, subgroup.token(), output_words.dot_row(gradient_words, subgroup.thread));
    if (subgroup.leads_row()) incoming.store(share, subgroup.token(), terms);
    shifts = subgroup.broadcast(terms.shift);
    along_outputs = subgroup.broadcast(terms.along_output);
    references = kScalesLate ? RowValues(0.0) : subgroup.broadcast(terms.reference);
    seeds = kDrops ? subgroup.broadcast(asfloat(terms.seed)) : RowValues(0.0);
    queries = Held<kKeyWidth, kPaddedKey>(query_words, subgroup.layout.patch);
    gradients = Held<kValueWidth, kPaddedValue>(gradient_words, subgroup.layout.patch);
    of_queries = Totals<kKeySlice>();
  }

  [mutating] void step(Subgroup subgroup, Scoring scoring, uint position, uint stage, uint row) {
    var scores = queries.multiply(stage + row * kKeyPitch);
    subgroup.score(scores, scoring, position, true);
    var of_scores = gradients.multiply(stage + kValues + row * kValuePitch);
    let places = subgroup.layout.places();
    EACH_ELEMENT(e) {
      let slot = RowValues.slot(e);
      UNROLL for (uint s = 0; s < kAcross; s++) {
        let terms = Terms(shifts.values[slot], along_outputs.values[slot], references.values[slot],
                          asuint(seeds.values[slot]));
        let key = position + s * kN + places.column(e);
        of_scores[s][e] = scoring.differentiate(scores[s][e], of_scores[s][e], terms, key).y;
      }
    }
    of_queries.add(subgroup.round(of_scores), stage + row * kKeyPitch, kKeyPitch, subgroup.share.slice);
  }
}

public void differentiate_queries<After : IExpr>(
    Attention a, Incoming incoming, Result<After> of_query, uint workgroup, uint thread) {
  let share = a.share_of_queries(workgroup, kOwnTokens);
  let subgroup = Subgroup(share, a.band_of_queries(), thread);
  let keys = a.key.rows(share.batch, share.head / a.group);
  var stream = start_stream<false>(subgroup, keys, a.value.rows(share.batch, share.head / a.group), keys);
  var pass = QueryPass(a, incoming, subgroup);
  sweep(pass, stream, subgroup, a.scoring(share.batch, share.head));
  pass.of_queries.write(of_query, subgroup, a.scale);
}

// Its scores have a key in each row, and a query in each column.
struct KeyPass : IPass {
  Held<kKeyWidth, kPaddedKey> keys;
  Held<kValueWidth, kPaddedValue> values;
  Totals<kKeySlice> of_keys;
  Totals<kValueSlice> of_values;

  __init(Attention a, Subgroup subgroup) {
    let share = subgroup.share;
    let key_words = KeyWords(a.key.rows(share.batch, share.head), subgroup);
    let value_words = ValueWords(a.value.rows(share.batch, share.head), subgroup);
    keys = Held<kKeyWidth, kPaddedKey>(key_words, subgroup.layout.patch);
    values = Held<kValueWidth, kPaddedValue>(value_words, subgroup.layout.patch);
    of_keys = Totals<kKeySlice>();
    of_values = Totals<kValueSlice>();
  }

  [mutating] void step(Subgroup subgroup, Scoring scoring, uint position, uint stage, uint row) {
    var weights = keys.multiply(stage + row * kKeyPitch);
    subgroup.score(weights, scoring, position, false);
    var of_scores = values.multiply(stage + kValues + row * kValuePitch);
    let places = subgroup.layout.places();
    UNROLL for (uint j = 0; j < kAcross; j++) {
      Sums planes[Terms.kCount];  // With a pitch of zero, every row is the same.
      [ForceUnroll] for (uint p = 0; p < Terms.kCount; p++) {
        planes[p] = load_sums(stage + kTerms + p * kPlaneWords + (row + j * kN) / 4, 0);
      }
      EACH_ELEMENT(e) {
        let terms = Terms(planes[0][e], planes[1][e], planes[2][e], asuint(planes[3][e]));
        let key = subgroup.first + places.row(e);
        let both = scoring.differentiate(weights[j][e], of_scores[j][e], terms, key);
        weights[j][e] = both.x;
        of_scores[j][e] = both.y;
      }
    }
    let rounded_weights = subgroup.round(weights);
    let rounded_of_scores = subgroup.round(of_scores);
    of_values.add(rounded_weights, stage + kValues + row * kValuePitch, kValuePitch, subgroup.share.slice);
    of_keys.add(rounded_of_scores, stage + row * kKeyPitch, kKeyPitch, subgroup.share.slice);
  }
}

public void differentiate_keys<OfKey : IExpr, OfValue : IExpr>(
    Attention a, Incoming incoming, Result<OfKey> of_key, Result<OfValue> of_value, uint workgroup,
    uint thread) {
  let share = a.share_of_keys(workgroup, kOwnTokens);
  let subgroup = Subgroup(share, a.band_of_keys(), thread);
  var pass = KeyPass(a, subgroup);
  for (uint member = 0; member < a.group; member++) {
    let head = share.head * a.group + member;
    if (member != 0) barrier();
    var stream = start_stream<true>(subgroup, a.query.rows(share.batch, head),
                                    incoming.gradient.rows(share.batch, head),
                                    incoming.terms.rows(share.batch, head));
    sweep(pass, stream, subgroup, a.scoring(share.batch, head));
  }
  pass.of_keys.write(of_key, subgroup, a.scale);
  pass.of_values.write(of_value, subgroup, a.kept_factor);
}
