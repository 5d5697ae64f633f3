// Reductions of rows, and the maps around them. A team of threads works on a line, in steps of four values.
// A line is a row, and a step four of its columns; or, where neighbours in memory belong to neighbouring rows,
// a line is four rows, and a step one column of each.
module row;

__exported import map;

// A cursor on a line. It holds the loads of kSlots steps, and a total for each reduction.
public interface IRowExpr {
  static const bool kAcross;  // A line is four rows.
  static const uint kSlots;
  static const uint kReductions;
  static const uint kPasses;

  static Reduction reduction(uint i);
  // A reduction's terms may use the totals of earlier passes.
  static uint pass_of(uint i);

  uint lines();
  uint steps();  // Of the current line.

  // Loads what is the same all along the line.
  [mutating] void enter(uint line);
  [mutating] void seek(uint slot, uint step);
  // Combines a slot's terms with the totals of a pass, lane by lane, if it is `live`.
  [mutating] void add(uint pass, uint slot, bool live);
  uint4 total(uint i);
  [mutating] void set_total(uint i, uint4 bits);

  void store(uint slot);
  // Makes the per-row stores.
  void finish();
}

groupshared uint4 line_totals[kThreads];

// As team_reduce, lane by lane, for teams whose members lie kLines threads apart.
uint4 interleaved_reduce<let kLines : uint>(Reduction reduction, uint4 values, uint thread) {
  var total = values;
  [ForceUnroll] for (uint mask = kLines; mask < kLanes; mask *= 2) {
    total = combine(reduction, total, uint4(lane_xor(total.x, mask), lane_xor(total.y, mask),
                                            lane_xor(total.z, mask), lane_xor(total.w, mask)));
  }
  static const uint kStride = kLines < kLanes ? kLanes : kLines;
  if (kStride >= kThreads) return total;

  barrier();
  line_totals[thread] = total;
  barrier();
  total = line_totals[thread % kLines];
  UNROLL for (uint other = kStride; other < kThreads; other += kStride) {
    total = combine(reduction, total, line_totals[other + thread % kLines]);
  }
  return total;
}

// One thread's view of its team's line. A team past the last line repeats it, and stores nothing.
struct Member<let kTeam : uint, E : IRowExpr> {
  static const uint kLines = kThreads / kTeam;  // In a workgroup.

  E cursor;
  uint thread, rank, line;

  __init(E expr, uint tile, uint thread) {
    cursor = expr;
    this.thread = thread;
    rank = E.kAcross ? thread / kLines : thread % kTeam;
    line = tile * kLines + (E.kAcross ? thread % kLines : thread / kTeam);
    cursor.enter(min(line, cursor.lines() - 1));
  }

  bool has_line() { return line < cursor.lines(); }

  // These three work on the thread's share of the kSlots * kTeam steps from `first`.
  [mutating] void seek(uint first) {
    [ForceUnroll] for (uint slot = 0; slot < E.kSlots; slot++) {
      cursor.seek(slot, min(first + slot * kTeam + rank, cursor.steps() - 1));
    }
  }
  [mutating] void add(uint pass, uint first) {
    [ForceUnroll] for (uint slot = 0; slot < E.kSlots; slot++) {
      cursor.add(pass, slot, first + slot * kTeam + rank < cursor.steps());
    }
  }
  void store(uint first) {
    [ForceUnroll] for (uint slot = 0; slot < E.kSlots; slot++) {
      if (has_line() && first + slot * kTeam + rank < cursor.steps()) cursor.store(slot);
    }
  }

  [mutating] void clear_totals() {
    [ForceUnroll] for (uint i = 0; i < E.kReductions; i++) cursor.set_total(i, uint4(identity(E.reduction(i))));
  }

  // Gives each member the team's totals of a pass.
  [mutating] void share_totals(uint pass) {
    [ForceUnroll] for (uint i = 0; i < E.kReductions; i++) {
      if (E.pass_of(i) != pass) continue;
      let kind = E.reduction(i);
      if (E.kAcross) {
        cursor.set_total(i, interleaved_reduce<kLines>(kind, cursor.total(i), thread));
      } else {
        cursor.set_total(i, uint4(team_reduce<kTeam>(kind, combine(kind, cursor.total(i)), thread)));
      }
    }
  }

  void finish() {
    if (has_line() && rank == 0) cursor.finish();
  }
}

// A pass over the line for each level of reductions, and one for the stores. A line that the team's slots
// hold whole (kHeld) is loaded once.
public void row<let kTeam : uint, let kHeld : bool, E : IRowExpr>(E expr, uint workgroup, uint thread) {
  var member = Member<kTeam, E>(expr, workgroup, thread);
  let end = kHeld ? 1 : member.cursor.steps();
  if (kHeld) member.seek(0);
  member.clear_totals();
  [ForceUnroll] for (uint pass = 0; pass < E.kPasses; pass++) {
    for (uint first = 0; first < end; first += E.kSlots * kTeam) {
      if (!kHeld) member.seek(first);
      member.add(pass, first);
    }
    member.share_totals(pass);
  }
  for (uint first = 0; first < end; first += E.kSlots * kTeam) {
    if (!kHeld) member.seek(first);
    member.store(first);
  }
  member.finish();
}

// How the lines are cut into pieces, each for another workgroup.
public struct Split {
  public uint pieces;
  public uint piece_steps;  // A multiple of kSlots * kTeam.
  public Address parts;     // [reductions, pieces, lines, 4], where lines fill whole workgroups.
  public Address arrivals;  // One counter for each workgroup's worth of lines.
  // Where workgroups cannot hand data on, a second dispatch of the first pieces' workgroups merges the parts.
  public bool only_merges;
}

// One pass, for an expression in which only per-row stores use the totals. The last workgroup to end a piece
// of its lines merges the parts, in an order that does not depend on which one that is.
public void split_row<let kTeam : uint, E : IRowExpr>(E expr, Split split, uint workgroup, uint thread) {
  static const uint kLines = kThreads / kTeam;
  static const uint kValues = E.kAcross ? 4 : 1;
  let tiles = (expr.lines() + kLines - 1) / kLines;
  let piece = workgroup / tiles;
  var member = Member<kTeam, E>(expr, workgroup % tiles, thread);
  let piece_bytes = tiles * kLines * 16;

  if (!split.only_merges) {
    member.clear_totals();
    let end = min((piece + 1) * split.piece_steps, member.cursor.steps());
    for (uint first = piece * split.piece_steps; first < end; first += E.kSlots * kTeam) {
      member.seek(first);
      member.add(0, first);
      member.store(first);
    }
    member.share_totals(0);
  }
  if (E.kReductions > 0 && split.pieces > 1) {
    if (!split.only_merges) {
      [ForceUnroll] for (uint i = 0; i < E.kReductions; i++) {
        let at = (i * split.pieces + piece) * piece_bytes + member.line * 16;
        [ForceUnroll] for (uint lane = 0; lane < kValues; lane++) {
          if (member.rank == 0) split.parts.publish(at + lane * 4, asfloat(member.cursor.total(i)[lane]));
        }
      }
      if (!split.arrivals.arrive(workgroup % tiles * 4, split.pieces, thread)) return;
    }
    member.clear_totals();
    for (uint other = member.rank; other < split.pieces; other += kTeam) {
      [ForceUnroll] for (uint i = 0; i < E.kReductions; i++) {
        let at = (i * split.pieces + other) * piece_bytes + member.line * 16;
        var part = uint4(identity(E.reduction(i)));
        [ForceUnroll] for (uint lane = 0; lane < kValues; lane++) {
          part[lane] = asuint(split.parts.published(at + lane * 4));
        }
        member.cursor.set_total(i, combine(E.reduction(i), member.cursor.total(i), part));
      }
    }
    member.share_totals(0);
  }
  member.finish();
}
