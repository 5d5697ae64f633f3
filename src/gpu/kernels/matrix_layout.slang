// Work on the rows and elements of cooperative matrices. On CUDA it is known which thread holds which
// element. Vulkan keeps that secret, so there a kernel finds out by loading a table of places, and a row's
// values meet in shared memory.
module matrix_layout;

__exported import matrices;
import target;
import team;

// A patch is [kM, kN] f32, or [kM, 2 * kN] operands. The extra word keeps its rows in different banks.
public static const uint kPatchPitch = kN / 4 + 1;
public static const uint kPatchWords = kM * kPatchPitch;
public static const uint kSharers = kLanes / kM;  // Threads that share a row of a patch.
public static const uint kOwnQuads = kN / 4 / kSharers;

// A subgroup's patch of shared memory, as one thread sees it: kOwnQuads quads of one row.
public struct Patch {
  public uint base, own;
  public uint column;  // The thread's first.

  // The subgroups' patches start at `at`.
  public __init(uint at, uint thread) {
    base = at + thread / kLanes * kPatchWords;
    column = thread % kSharers * kOwnQuads * 4;
    own = base + thread % kLanes / kSharers * kPatchPitch + column / 4;
  }

  public void put(Sums sums) {
    subgroup_barrier();
    store_sums(sums, base, kPatchPitch);
    subgroup_barrier();
  }

  public Sums get() {
    subgroup_barrier();
    return load_sums(base, kPatchPitch);
  }

  // The matrix that has each thread's value all along its row.
  public Sums broadcast(float value) {
    subgroup_barrier();
    UNROLL for (uint i = 0; i < kOwnQuads; i++) store_word(own + i, uint4(asuint(value)));
    return get();
  }
}

// A value for each row of a Sums. Element e of that finds its row's in slot(e). A row may have several slots,
// in several threads: they either agree, or hold parts that reduce() has yet to combine.
public struct RowValues {
#if CUDA
  public float values[2];

  public __init(float value) { values = { value, value }; }
  public __init(Sums rows) { values = { rows[0], rows[2] }; }
  public static int slot(int e) { return e / 2 % 2; }

  Sums spread() {
    var sums = Sums(0);
    [ForceUnroll] for (int e = 0; e < 8; e++) sums[e] = values[slot(e)];
    return sums;
  }

  public RowValues reduce(bool largest, Patch patch) {
    var rows = this;
    [ForceUnroll] for (int s = 0; s < 2; s++) rows.values[s] = reduce_lanes<4>(values[s], largest);
    return rows;
  }
#else
  public Sums values;

  public __init(float value) { values = Sums(value); }
  public __init(Sums rows) { values = rows; }
  public static int slot(int e) { return e; }

  Sums spread() { return values; }

  public RowValues reduce(bool largest, Patch patch) {
    patch.put(values);
    var quad = asfloat(load_word(patch.own));
    UNROLL for (uint i = 1; i < kOwnQuads; i++) {
      let other = asfloat(load_word(patch.own + i));
      quad = largest ? max(quad, other) : quad + other;
    }
    let part = largest ? max(max(quad.x, quad.y), max(quad.z, quad.w)) : dot(quad, float4(1));
    return RowValues(patch.broadcast(reduce_lanes<kSharers>(part, largest)));
  }
#endif

  // That of the thread's row in the patch.
  public float own(Patch patch) {
    patch.put(spread());
    return asfloat(load_word(patch.own).x);
  }
}

// Unlike team_max, it may drop a NaN.
float reduce_lanes<let kCount : uint>(float value, bool largest) {
  var total = value;
  [ForceUnroll] for (uint mask = 1; mask < kCount; mask *= 2) {
    let other = asfloat(lane_xor(asuint(total), mask));
    total = largest ? max(total, other) : total + other;
  }
  return total;
}

// The row and column of each element of a Sums.
public struct Places {
#if CUDA
  public uint lane;

  public uint row(int e) { return lane / 4 + e / 2 % 2 * 8; }
  public uint column(int e) { return lane % 4 * 2 + e % 2 + e / 4 * 8; }
#else
  public Sums numbers;

  public uint row(int e) { return uint(numbers[e]) / kN; }
  public uint column(int e) { return uint(numbers[e]) % kN; }
#endif
}

public struct Layout {
  public Patch patch;
#if CUDA
  uint lane;

  public __init(uint at, uint thread) {
    patch = Patch(at + kPatchWords, thread);
    lane = thread % kLanes;
  }

  public Places places() { return Places(lane); }

  public void round<let kCount : int, let kLefts : int>(Sums sums[kCount], out Left lefts[kLefts]) {
    round_in_pairs(sums, lefts);
  }
#else
  uint table;
  bool same_for_lefts;  // Each element of a Sums has the same place in a Left.

  // It needs a patch for each subgroup and one more, from `at`. The whole workgroup makes it together.
  public __init(uint at, uint thread) {
    patch = Patch(at + kPatchWords, thread);
    table = at;
    for (uint quad = thread; quad < kM * kN / 4; quad += kThreads) {
      store_word(at + quad / (kN / 4) * kPatchPitch + quad % (kN / 4),
                 asuint(float4(quad * 4 + uint4(0, 1, 2, 3))));
    }
    barrier();
    same_for_lefts = false;
    // Either type holds the whole numbers up to 256.
    if (kN == kK && kM * kN <= 256 && Left.GetLength() == Sums.GetLength()) {
      let numbers = load_sums(at, kPatchPitch);
      Left lefts[kLeftsInPair];
      round_to_left({ numbers, numbers }, lefts, patch.base, kPatchPitch);
      var differs = false;
      for (int e = 0; e < Sums.GetLength(); e++) differs = differs || element_of(lefts[0], e) != numbers[e];
      same_for_lefts = !any_lane(differs);
    }
  }

  public Places places() { return Places(load_sums(table, kPatchPitch)); }

  // Sums, in pairs side by side, become left sides.
  public void round<let kCount : int, let kLefts : int>(Sums sums[kCount], out Left lefts[kLefts]) {
    if (kN == kK && same_for_lefts) {
      UNROLL for (uint i = 0; i < kLefts; i++) lefts[i] = round_in_place(sums[i * kK / kN]);
    } else {
      round_in_pairs(sums, lefts);
    }
  }
#endif

  void round_in_pairs<let kCount : int, let kLefts : int>(Sums sums[kCount], out Left lefts[kLefts]) {
    UNROLL for (uint i = 0; i < kCount / 2; i++) {
      Left pair[kLeftsInPair];
      round_to_left({ sums[2 * i], sums[2 * i + 1] }, pair, patch.base, kPatchPitch);
      UNROLL for (uint k = 0; k < kLeftsInPair; k++) lefts[i * kLeftsInPair + k] = pair[k];
    }
  }
}
