// Attention and its gradients without cooperative matrices, in f32 whatever the inputs' type. Each product
// passes through shared memory 32 columns at a time, so that any width fits in 16 KiB. A team of threads has
// kRows of the workgroup's tokens, and each of its threads four of their scores and four columns of each 32.
module dense_attention_tiled;

__exported import dense_attention;

public extern static const uint kRows;

static const uint kTeam = 8;
static const uint kTeams = kThreads / kTeam;
static const uint kOwnTokens = kTeams * kRows;
static const uint kTileTokens = 4 * kTeam, kChunk = 4 * kTeam;
static const uint kPitch = kTeam + 1;  // The extra quad keeps neighbouring rows in different banks.

groupshared float4 own_tile[kOwnTokens * kPitch], streamed_tile[kTileTokens * kPitch];

uint own_row(uint i, uint thread) { return i * kTeams + thread / kTeam; }
uint streamed_row(uint j, uint thread) { return j * kTeam + thread % kTeam; }

// The thread's quad of a chunk, with zeros past the row's end.
float4 load_quad<T : IElement, let kWidth : uint>(Rows rows, uint token, uint chunk, uint thread) {
  let column = chunk + thread % kTeam * 4;
  let quad = asfloat(Elements<T>(rows.address).load_run(rows.offset(token) + min(column, kWidth - 4)));
  return column < kWidth ? quad : float4(0);
}

void stage_streamed<T : IElement, let kWidth : uint>(Rows rows, uint position, uint chunk, uint thread) {
  UNROLL for (uint i = 0; i < kTileTokens / kTeams; i++) {
    let row = own_row(i, thread);
    streamed_tile[row * kPitch + thread % kTeam] = load_quad<T, kWidth>(rows, position + row, chunk, thread);
  }
}

// Lane j of quad i belongs to own_row(i) and streamed_row(j).
typealias Scores = float4[kRows];

Scores multiply<T : IElement, let kWidth : uint>(
    Rows own, uint first, Rows streamed, uint position, uint thread) {
  Scores products = {};
  for (uint chunk = 0; chunk < kWidth; chunk += kChunk) {
    barrier();
    UNROLL for (uint i = 0; i < kRows; i++) {
      let row = own_row(i, thread);
      own_tile[row * kPitch + thread % kTeam] = load_quad<T, kWidth>(own, first + row, chunk, thread);
    }
    stage_streamed<T, kWidth>(streamed, position, chunk, thread);
    barrier();
    [loop] for (uint quad = 0; quad < (kWidth < kChunk ? kWidth : kChunk) / 4; quad++) {
      float4 right[4];
      [ForceUnroll] for (uint j = 0; j < 4; j++) {
        right[j] = streamed_tile[streamed_row(j, thread) * kPitch + quad];
      }
      UNROLL for (uint i = 0; i < kRows; i++) {
        let left = own_tile[own_row(i, thread) * kPitch + quad];
        [ForceUnroll] for (uint e = 0; e < 4; e++) {
          products[i] += left[e] * float4(right[0][e], right[1][e], right[2][e], right[3][e]);
        }
      }
    }
  }
  return products;
}

// A slice of the results, for rows of kWidth.
struct Totals<let kWidth : uint, let kSlice : uint> {
  static const uint kChunks = kSlice / kChunk;

  float4 sums[kRows * kChunks];

  [mutating] void scale(uint i, float factor) {
    UNROLL for (uint c = 0; c < kChunks; c++) sums[i * kChunks + c] *= factor;
  }

  [mutating] void add<T : IElement>(Scores factors, Rows streamed, uint position, uint slice, uint thread) {
    UNROLL for (uint c = 0; c < kChunks; c++) {
      barrier();
      UNROLL for (uint i = 0; i < kRows; i++) {
        if (c == 0) own_tile[own_row(i, thread) * kPitch + thread % kTeam] = factors[i];
      }
      stage_streamed<T, kWidth>(streamed, position, slice * kSlice + c * kChunk, thread);
      barrier();
      [loop] for (uint member = 0; member < kTeam; member++) {
        float4 right[4];
        [ForceUnroll] for (uint j = 0; j < 4; j++) {
          right[j] = streamed_tile[streamed_row(j, member) * kPitch + thread % kTeam];
        }
        UNROLL for (uint i = 0; i < kRows; i++) {
          let left = own_tile[own_row(i, thread) * kPitch + member];
          [ForceUnroll] for (uint j = 0; j < 4; j++) sums[i * kChunks + c] += left[j] * right[j];
        }
      }
    }
  }

  // The loop stays rolled, since each copy of the expression would add to the time to compile.
  void write<After : IExpr>(Result<After> result, Share share, float factor, uint thread) {
    [loop] for (uint i = 0; i < kRows * kChunks; i++) {
      var quad = sums[0];
      UNROLL for (uint k = 1; k < kRows * kChunks; k++) quad = select(k == i, sums[k], quad);
      result.write(share, share.first + own_row(i / kChunks, thread),
                   share.slice * kSlice + i % kChunks * kChunk + thread % kTeam * 4, quad * factor);
    }
  }
}

public void attend<T : IElement, After : IExpr>(
    Attention a, Result<After> output, uint workgroup, uint thread) {
  let share = a.share_of_queries(workgroup, kOwnTokens);
  let band = a.band_of_queries();
  let scoring = a.scoring(share.batch, share.head);
  let queries = a.query.rows(share.batch, share.head);
  let keys = a.key.rows(share.batch, share.head / a.group);
  let values = a.value.rows(share.batch, share.head / a.group);

  Totals<kValueWidth, kValueSlice> outputs = {};
  float references[kRows], totals[kRows] = {};
  uint seeds[kRows];
  UNROLL for (uint i = 0; i < kRows; i++) {
    references[i] = kNoScore;
    seeds[i] = a.seed(share, share.first + own_row(i, thread));
  }

  for (uint position = band.begin(share.first); position < band.end(share.first, kOwnTokens);
       position += kTileTokens) {
    var scores = multiply<T, kKeyWidth>(queries, share.first, keys, position, thread);
    UNROLL for (uint i = 0; i < kRows; i++) {
      let query = share.first + own_row(i, thread);
      var row = scores[i];
      [ForceUnroll] for (uint j = 0; j < 4; j++) {
        let key = position + streamed_row(j, thread);
        row[j] = select(band.meets(query, key), scoring.score(row[j], query, key), -kInfinity);
      }
      let top = team_max<kTeam>(max(max(row.x, row.y), max(row.z, row.w)), thread);
      let raised = scoring.raised(references[i], top);
      let decay = exp2(-scoring.doublings(references[i], raised));
      references[i] = raised;
      totals[i] *= decay;
      outputs.scale(i, decay);
      [ForceUnroll] for (uint j = 0; j < 4; j++) {
        let weight = scoring.weight(row[j], raised);
        totals[i] += weight;
        row[j] = scoring.keeps(seeds[i], position + streamed_row(j, thread)) ? weight : 0;
      }
      scores[i] = row;
    }
    outputs.add<T>(scores, values, position, share.slice, thread);
  }

  UNROLL for (uint i = 0; i < kRows; i++) {
    let total = team_sum<kTeam>(totals[i], thread);
    outputs.scale(i, a.normalizer(total));
    if (thread % kTeam == 0) a.store_log_sum(share, share.first + own_row(i, thread), references[i], total);
  }
  outputs.write(output, share, 1, thread);
}

public void differentiate_queries<T : IElement, After : IExpr>(
    Attention a, Incoming incoming, Result<After> of_query, uint workgroup, uint thread) {
  let share = a.share_of_queries(workgroup, kOwnTokens);
  let band = a.band_of_queries();
  let scoring = a.scoring(share.batch, share.head);
  let queries = a.query.rows(share.batch, share.head);
  let keys = a.key.rows(share.batch, share.head / a.group);
  let values = a.value.rows(share.batch, share.head / a.group);
  let outputs = incoming.output.rows(share.batch, share.head);
  let gradients = incoming.gradient.rows(share.batch, share.head);

  Terms terms[kRows];
  UNROLL for (uint i = 0; i < kRows; i++) {
    let query = share.first + own_row(i, thread);
    float along_output = 0;
    UNROLL for (uint chunk = 0; chunk < kValueWidth; chunk += kChunk) {
      along_output += dot(load_quad<T, kValueWidth>(outputs, query, chunk, thread),
                          load_quad<T, kValueWidth>(gradients, query, chunk, thread));
    }
    terms[i] = a.terms(share, query, team_sum<kTeam>(along_output, thread));
    if (thread % kTeam == 0) incoming.store(share, query, terms[i]);
  }

  Totals<kKeyWidth, kKeySlice> of_queries = {};
  for (uint position = band.begin(share.first); position < band.end(share.first, kOwnTokens);
       position += kTileTokens) {
    let products = multiply<T, kKeyWidth>(queries, share.first, keys, position, thread);
    var of_scores = multiply<T, kValueWidth>(gradients, share.first, values, position, thread);
    UNROLL for (uint i = 0; i < kRows; i++) {
      let query = share.first + own_row(i, thread);
      [ForceUnroll] for (uint j = 0; j < 4; j++) {
        let key = position + streamed_row(j, thread);
        let score = select(band.meets(query, key), scoring.score(products[i][j], query, key), -kInfinity);
        of_scores[i][j] = scoring.differentiate(score, of_scores[i][j], terms[i], key).y;
      }
    }
    of_queries.add<T>(of_scores, keys, position, share.slice, thread);
  }
  of_queries.write(of_query, share, a.scale, thread);
}

Terms load_terms(Rows planes, uint query) {
  uint4 bits;
  [ForceUnroll] for (uint i = 0; i < Terms.kCount; i++) {
    bits[i] = planes.address.load32((planes.offset(i) + min(query, planes.stride - 1)) * 4);
  }
  return { asfloat(bits.x), asfloat(bits.y), asfloat(bits.z), bits.w };
}

public void differentiate_keys<T : IElement, OfKey : IExpr, OfValue : IExpr>(
    Attention a, Incoming incoming, Result<OfKey> of_key, Result<OfValue> of_value, uint workgroup,
    uint thread) {
  let share = a.share_of_keys(workgroup, kOwnTokens);
  let band = a.band_of_keys();
  let keys = a.key.rows(share.batch, share.head);
  let values = a.value.rows(share.batch, share.head);

  Totals<kKeyWidth, kKeySlice> of_keys = {};
  Totals<kValueWidth, kValueSlice> of_values = {};
  for (uint head = share.head * a.group; head < (share.head + 1) * a.group; head++) {
    let scoring = a.scoring(share.batch, head);
    let queries = a.query.rows(share.batch, head);
    let gradients = incoming.gradient.rows(share.batch, head);
    for (uint position = band.begin(share.first); position < band.end(share.first, kOwnTokens);
         position += kTileTokens) {
      var weights = multiply<T, kKeyWidth>(keys, share.first, queries, position, thread);
      var of_scores = multiply<T, kValueWidth>(values, share.first, gradients, position, thread);
      [ForceUnroll] for (uint j = 0; j < 4; j++) {
        let query = position + streamed_row(j, thread);
        let terms = load_terms(incoming.terms.rows(share.batch, head), query);
        UNROLL for (uint i = 0; i < kRows; i++) {
          let key = share.first + own_row(i, thread);
          let score = select(band.meets(key, query), scoring.score(weights[i][j], query, key), -kInfinity);
          let both = scoring.differentiate(score, of_scores[i][j], terms, key);
          weights[i][j] = both.x;
          of_scores[i][j] = both.y;
        }
      }
      of_values.add<T>(weights, gradients, position, share.slice, thread);
      of_keys.add<T>(of_scores, queries, position, share.slice, thread);
    }
  }
  of_keys.write(of_key, share, a.scale, thread);
  of_values.write(of_value, share, a.kept_factor, thread);
}
