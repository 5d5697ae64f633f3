// h = a * h + x along lines of quads. A line is four channels through time, or with kAlongRows one row, whose
// quads are four steps each. A team of threads takes a stretch of a line at a time: each composes a few
// quads, and they exchange what those do to a state.
//
// Where lines are too few to fill the device they are cut into chunks, and an earlier dispatch summarises
// each.
module linear_scan;

__exported import expr;

public extern static const bool kAlongRows;
public extern static const bool kIntegers;
public extern static const bool kHasFactor;
public extern static const bool kHasTerm;
public extern static const uint kQuads;  // That a thread takes at a time.

uint4 add(uint4 a, uint4 b) { return kIntegers ? a + b : asuint(asfloat(a) + asfloat(b)); }
uint4 multiply(uint4 a, uint4 b) { return kIntegers ? a * b : asuint(asfloat(a) * asfloat(b)); }

// What some steps do to a state.
struct Effect {
  uint4 factor, term;

  static Effect none() { return Effect(uint4(kIntegers ? 1 : asuint(1.0)), uint4(0)); }

  uint4 apply(uint4 state) {
    let scaled = kHasFactor ? multiply(factor, state) : state;
    return kHasTerm ? add(scaled, term) : scaled;
  }

  Effect then(Effect next) {
    return Effect(kHasFactor ? multiply(factor, next.factor) : factor, kHasTerm ? next.apply(term) : term);
  }

  Effect only(bool4 live) {
    return Effect(select(live, factor, none().factor), select(live, term, uint4(0)));
  }

  Effect whole() { return kAlongRows ? Effect(factor.wwww, term.wwww) : this; }

  // Each lane takes in the lanes before it.
  Effect accumulated() {
    let pairs = Effect(factor.xxyz, term.xxyz).only(bool4(false, true, true, true)).then(this);
    return Effect(pairs.factor.xxxy, pairs.term.xxxy).only(bool4(false, false, true, true)).then(pairs);
  }
}

groupshared uint4 shared_factors[kThreads], shared_terms[kThreads];

uint4 quad_xor(uint4 v, uint mask) {
  if (kAlongRows) return uint4(lane_xor(v.x, mask));
  return uint4(lane_xor(v.x, mask), lane_xor(v.y, mask), lane_xor(v.z, mask), lane_xor(v.w, mask));
}

// That of the thread whose index differs by `mask`.
Effect exchange(Effect own, uint mask, uint thread) {
  var other = own;
  if (mask < kLanes) {
    if (kHasFactor) other.factor = quad_xor(own.factor, mask);
    if (kHasTerm) other.term = quad_xor(own.term, mask);
    return other;
  }
  barrier();
  if (kHasFactor) shared_factors[thread] = own.factor;
  if (kHasTerm) shared_terms[thread] = own.term;
  barrier();
  if (kHasFactor) other.factor = shared_factors[thread ^ mask];
  if (kHasTerm) other.term = shared_terms[thread ^ mask];
  return other.whole();
}

// From its lowest bits up, a thread's index is one of 2^across_bits neighbouring lines, its place in a team
// of 2^team_bits, and a further choice of lines.
public struct Lines {
  public uint count, steps, reverse;
  public uint across_bits, team_bits;
  public uint workgroups;  // For each chunk.
  public uint chunk_quads;
  public Address summaries;  // [chunks, count] of effects.

  uint line(uint workgroup, uint thread) {
    let group = thread >> (across_bits + team_bits);
    let neighbour = thread & ((1u << across_bits) - 1);
    return workgroup % workgroups * (kThreads >> team_bits) + (group << across_bits) + neighbour;
  }
  uint member(uint thread) { return thread >> across_bits & ((1u << team_bits) - 1); }

  // Returns the effect of the team's earlier members, and makes `total` that of them all.
  Effect combine(inout Effect total, uint thread) {
    var before = Effect.none();
    for (uint bit = across_bits; bit < across_bits + team_bits; bit++) {
      let other = exchange(total, 1u << bit, thread);
      if ((thread >> bit & 1) != 0) {
        before = other.then(before);
        total = other.then(total);
      } else {
        total = total.then(other);
      }
    }
    return before;
  }

  Effect earlier_chunks(uint chunk, uint line, uint thread) {
    // With one chunk there are no summaries, and lavapipe would load them in a loop that runs no times.
    if (chunk == 0) return Effect.none();
    let each = (chunk + (1u << team_bits) - 1) >> team_bits;
    var total = Effect.none();
    for (uint i = member(thread) * each; i < min((member(thread) + 1) * each, chunk); i++) {
      let at = (i * count + line) * 32;
      total = total.then(Effect(summaries.load128(at), summaries.load128(at + 16)));
    }
    combine(total, thread);
    return total;
  }
}

public struct Scan<A : IExpr, X : IExpr> {
  public A factors;
  public X terms;
  public Lines lines;

  uint length() { return kAlongRows ? (lines.steps + 3) / 4 : lines.steps; }
  uint channel_quads() { return kAlongRows ? 1 : (terms.columns() + 3) / 4; }
  uint4 in_order(uint4 quad) { return kAlongRows && lines.reverse != 0 ? quad.wzyx : quad; }

  // The row and the column of a line's quad, counted in the order of the scan.
  uint2 locate(uint line, uint quad) {
    let t = lines.reverse != 0 ? length() - 1 - quad : quad;
    if (kAlongRows) return uint2(line, t * 4);
    return uint2(line / channel_quads() * lines.steps + t, line % channel_quads() * 4);
  }

  // The effect of a thread's quads up to each.
  void compose(uint line, uint first, out Effect effects[kQuads]) {
    var total = Effect.none();
    UNROLL for (uint i = 0; i < kQuads; i++) {
      let at = locate(line, min(first + i, length() - 1));
      let step = Effect(in_order(asuint(evaluate_at(factors, at.x, at.y).first)),
                        in_order(asuint(evaluate_at(terms, at.x, at.y).first)));
      let live = bool4(first + i < length());
      if (kAlongRows) {
        let inside = in_order(at.y + uint4(0, 1, 2, 3)) < lines.steps;
        effects[i] = total.then(step.only(and(live, inside)).accumulated());
      } else {
        effects[i] = total.then(step.only(live));
      }
      total = effects[i].whole();
    }
  }

  public void summarise(uint workgroup, uint thread) {
    let line = lines.line(workgroup, thread);
    let chunk = workgroup / lines.workgroups;
    var summary = Effect.none();
    for (uint start = 0; start < lines.chunk_quads; start += kQuads << lines.team_bits) {
      Effect effects[kQuads];
      let first = chunk * lines.chunk_quads + start + lines.member(thread) * kQuads;
      compose(min(line, lines.count - 1), first, effects);
      var total = effects[kQuads - 1].whole();
      lines.combine(total, thread);
      summary = summary.then(total);
    }
    if (line >= lines.count || lines.member(thread) != 0) return;
    lines.summaries.store128((chunk * lines.count + line) * 32, summary.factor);
    lines.summaries.store128((chunk * lines.count + line) * 32 + 16, summary.term);
  }

  public void run<S : IExpr, R : IExpr>(S states, R result, uint workgroup, uint thread) {
    let live = lines.line(workgroup, thread) < lines.count;
    let line = min(lines.line(workgroup, thread), lines.count - 1);
    let chunk = workgroup / lines.workgroups;
    var state = asuint(evaluate_at(states, line / channel_quads(), line % channel_quads() * 4).first);
    state = lines.earlier_chunks(chunk, line, thread).apply(state);
    let end = min((chunk + 1) * lines.chunk_quads, length());
    for (uint start = chunk * lines.chunk_quads; start < end; start += kQuads << lines.team_bits) {
      let first = start + lines.member(thread) * kQuads;
      Effect effects[kQuads];
      compose(line, first, effects);
      var total = effects[kQuads - 1].whole();
      let own_state = lines.combine(total, thread).apply(state);
      state = total.apply(state);
      UNROLL for (uint i = 0; i < kQuads; i++) {
        let at = locate(line, first + i);
        if (live && first + i < end)
          evaluate_at(result, at.x, at.y, Pair(asfloat(in_order(effects[i].apply(own_state)))));
      }
    }
  }
}
