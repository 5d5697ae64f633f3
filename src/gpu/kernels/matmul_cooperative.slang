// Matrix products on cooperative matrices. A workgroup brings both sides of a tile into shared memory as
// 16-bit values, kTileInner at a time, while it multiplies earlier ones. Its subgroups form a grid over the
// tile.
module matmul_cooperative;

__exported import expr;
__exported import formats;
__exported import matrices;
import warpgroups;

public extern static const uint kTileRows, kTileOutputs, kTileInner;
public extern static const uint kSubgroupsAcross;
// With several stages, some are filled while one is multiplied, and 16-bit sides are copied to them directly.
public extern static const uint kStages;
// Whether warpgroups multiply, and how many stages of theirs may still be running when the next starts.
public extern static const bool kWarpgroups;
public extern static const uint kRunning;

static const uint kAcross = kTileOutputs / kSubgroupsAcross / kN;  // A subgroup's matrices.
static const uint kDown = kTileRows / (kThreads / kLanes / kSubgroupsAcross) / kM;
static const uint kRowStep = kWarpgroups ? kWarpgroupRows : kM;  // From one of them to the one below.
static const uint kSteps = kTileInner / kK;

// The first `count` values of a word, and zeros after them.
uint4 first_halves(uint4 word, uint count) {
  let index = uint4(0, 2, 4, 6);
  return word & select(index + 1 < count, uint4(~0u), select(index < count, uint4(0xFFFF), uint4(0)));
}

// One thread's blocks of a [kRows, kTileInner] slice of one side. The lines of a side are contiguous, in
// memory and in the tiles: they are its rows, or with kTransposed its inner positions.
struct Slice<W : IWeights, let kRows : uint, let kTransposed : bool> {
  static const uint kLines = kTransposed ? kTileInner : kRows;
  static const uint kLineWords = (kTransposed ? kRows : kTileInner) / 8;
  static const uint kPitch = kLineWords + 1;  // The extra word keeps neighbouring lines in different banks.
  static const uint kWords = kLines * (kWarpgroups ? kLineWords : kPitch);
  static const uint kOctets = W.kWidth / 8;
  static const uint kLineBlocks = kLineWords / kOctets;
  static const uint kLineStep = kThreads / kLineBlocks;
  static const uint kCount = (kLines + kLineStep - 1) / kLineStep;

  W side;
  uint rows, inner, first_row, thread;
  uint start = 0;  // Of the blocks, along the inner axis.
  Block blocks[kCount] = {};

  static bool copies() { return kStages > 1 && W.holds_halves(); }

  static uint word(uint line, uint index) {
    return kWarpgroups ? panel_word(line, index, kLines) : line * kPitch + index;
  }
  // Where the matrix lies that starts at this row and inner position of the slice.
  static uint matrix(uint row, uint k) { return kTransposed ? word(k, row / 8) : word(row, k / 8); }

  uint line(uint i) { return thread / kLineBlocks + i * kLineStep; }
  bool covers(uint i) { return kLines % kLineStep == 0 || line(i) < kLines; }
  uint target(uint i, uint octet) { return word(line(i), thread % kLineBlocks * kOctets + octet); }

  uint position(uint i) { return start + (kTransposed ? line(i) : thread % kLineBlocks * W.kWidth); }
  bool inside(uint i) { return inner % kTileInner == 0 || position(i) < inner; }
  // Whether memory holds anything at all after the last inner value.
  bool ragged(uint i) {
    return W.holds_halves() && !kTransposed && inner % 8 != 0 && position(i) / 8 == inner / 8;
  }

  // The line and block in memory. Past the side's end, they are its last.
  uint2 source(uint i) {
    let k = copies() && inner % kTileInner == 0 ? position(i) : min(position(i), inner - 1);
    let row = first_row + (kTransposed ? thread % kLineBlocks * W.kWidth : min(line(i), kLines - 1));
    let clamped = rows % kRows == 0 ? row : min(row, rows - 1);
    return kTransposed ? uint2(k, clamped / W.kWidth) : uint2(clamped, k / W.kWidth);
  }

  // Starts to load the slice from inner position `from` into registers, unless it is copied.
  [mutating] void fetch(uint from) {
    if (copies()) return;
    start = from;
    UNROLL for (uint i = 0; i < kCount; i++) blocks[i] = side.load(source(i).x, source(i).y);
  }

  // Brings share `part` of kParts of the fetched blocks into the tiles.
  void store<let kParts : uint>(uint base, uint part) {
    if (!copies()) decode<kParts>(base, part);
  }

  void decode<let kParts : uint>(uint base, uint part) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      [ForceUnroll] for (uint octet = 0; octet < kOctets; octet++) {
        if (!covers(i) || (i * kOctets + octet) * kParts / (kCount * kOctets) != part) continue;
        var halves = Operand.kBf16 && !W.holds_halves()
                         ? pack_operands(W.decode(blocks[i], 2 * octet), W.decode(blocks[i], 2 * octet + 1))
                         : W.decode_halves(blocks[i], octet);
        if (ragged(i)) halves = first_halves(halves, inner % 8);
        store_word(base + target(i, octet), inside(i) ? halves : uint4(0));
      }
    }
  }

  // Starts to copy the slice from inner position `from` into the tiles, if it is copied.
  [mutating] void copy(uint from, uint base) {
    if (!copies() || from >= inner) return;
    start = from;
    // Only the last slice can be ragged. The others must not wait for its loads.
    if (!kTransposed && inner % 8 != 0 && from + kTileInner > inner) {
      UNROLL for (uint i = 0; i < kCount; i++) blocks[i] = side.load(source(i).x, source(i).y);
      return decode<1>(base, 0);
    }
    UNROLL for (uint i = 0; i < kCount; i++) {
      Address address;
      let offset = side.locate(source(i).x, source(i).y, address);
      if (covers(i)) copy_word(base + target(i, 0), address, offset, inside(i));
    }
  }
}

// Which thread holds which sum is the device's secret, so a subgroup passes each strip of them through shared
// memory.
void finish<let kMatrices : uint, After : IExpr>(
    Sums sums[kDown * kAcross], After after, uint first_row, uint rows, uint2 corner, uint thread) {
  static const uint kStrip = kAcross < 4 ? kAcross : 4;  // Matrices.
  static const uint kStripPitch = kStrip * kN / 4 + 1;
  static const uint kRowQuads = kStrip * kN / 4 / kMatrices;
  static const uint kCount = (kM * kRowQuads + kLanes - 1) / kLanes;
  let strip = thread / kLanes * kM * kStripPitch;
  UNROLL for (uint first = 0; first < kDown * kAcross; first += kStrip) {
    let top = corner.x + first / kAcross * kRowStep;
    let side = (corner.y + first % kAcross * kN) / kMatrices;
    // All loads start before the first store, which they could not otherwise pass.
    After cursors[kCount];
    UNROLL for (uint c = 0; c < kCount; c++) {
      let index = c * kLanes + thread % kLanes;
      cursors[c] = after;
      cursors[c].seek(first_row + min(top + index / kRowQuads, rows - 1),
                      min(side + index % kRowQuads * 4, (after.columns() - 1) & ~3u));
    }
    subgroup_barrier();
    UNROLL for (uint j = 0; j < kStrip; j++) store_sums(sums[first + j], strip + j * kN / 4, kStripPitch);
    subgroup_barrier();
    UNROLL for (uint c = 0; c < kCount; c++) {
      let index = c * kLanes + thread % kLanes;
      let inside = top + index / kRowQuads < rows && side + index % kRowQuads * 4 < after.columns();
      if (index < kM * kRowQuads && inside) {
        let at = strip + index / kRowQuads * kStripPitch + index % kRowQuads * kMatrices;
        cursors[c].evaluate(Pair(asfloat(load_word(at)), asfloat(load_word(at + kMatrices - 1))));
      }
    }
  }
}

// The sums of one tile, and the two slices that feed them.
struct Pipeline<X : IWeights, let kLeftTransposed : bool, W : IWeights, let kRightTransposed : bool> {
  typealias LeftSlice = Slice<X, kTileRows, kLeftTransposed>;
  typealias RightSlice = Slice<W, kTileOutputs, kRightTransposed>;
  static const uint kRight = LeftSlice.kWords;
  static const uint kStageWords = LeftSlice.kWords + RightSlice.kWords;

  LeftSlice x;
  RightSlice w;
  uint2 corner;  // Of the subgroup's sums, in the tile.

  // Step k along the inner axis of the stage at `base`.
  [ForceInline]
  void multiply(inout Sums sums[kDown * kAcross], uint base, uint k) {
    if (kWarpgroups) {
      UNROLL for (uint first = 0; first < kDown * kAcross; first += kWarpgroupOutputs / kN) {
        let row = corner.x / kWarpgroupRows * kWarpgroupRows + first / kAcross * kRowStep;
        warpgroup.multiply_add<kLeftTransposed, kRightTransposed, kDown * kAcross>(
            sums, first, base + LeftSlice.matrix(row, k * kK),
            base + kRight + RightSlice.matrix(first % kAcross * kN, k * kK));
      }
      return;
    }
    Right right[kAcross];
    UNROLL for (uint j = 0; j < kAcross; j++) {
      let at = base + kRight + RightSlice.matrix(corner.y, 0) + RightSlice.matrix(j * kN, k * kK);
      right[j] = kRightTransposed ? load_right(at, RightSlice.kPitch)
                                  : load_right_transposed(at, RightSlice.kPitch);
    }
    UNROLL for (uint i = 0; i < kDown; i++) {
      let at = base + LeftSlice.matrix(corner.x, 0) + LeftSlice.matrix(i * kM, k * kK);
      let left =
          kLeftTransposed ? load_left_transposed(at, LeftSlice.kPitch) : load_left(at, LeftSlice.kPitch);
      UNROLL for (uint j = 0; j < kAcross; j++) {
        sums[i * kAcross + j] = multiply_add(left, right[j], sums[i * kAcross + j]);
      }
    }
  }

  // The next slices wait in registers.
  [mutating] [ForceInline]
  void run_one_stage(inout Sums sums[kDown * kAcross]) {
    x.fetch(0);
    w.fetch(0);
    for (uint next = kTileInner; next < x.inner + kTileInner; next += kTileInner) {
      x.store<1>(0, 0);
      w.store<1>(kRight, 0);
      x.fetch(next);
      w.fetch(next);
      barrier();
      UNROLL for (uint k = 0; k < kSteps; k++) multiply(sums, 0, k);
      barrier();
    }
  }

  static uint stage_after(uint base, uint count) {
    let later = base + count * kStageWords;
    return later >= kStages * kStageWords ? later - kStages * kStageWords : later;
  }

  // Copies run as far ahead as the stages allow. Decoding the next slice shares the arithmetic units with the
  // products of this one, so that neither waits; its loads then have to start a slice earlier still.
  [mutating] [ForceInline]
  void run_stages(inout Sums sums[kDown * kAcross]) {
    static const uint kAhead = kStages > 1 ? kStages - 1 - kRunning : 1;
    x.fetch(0);
    w.fetch(0);
    [ForceUnroll] for (uint stage = 0; stage < kAhead; stage++) {
      x.copy(stage * kTileInner, stage * kStageWords);
      w.copy(stage * kTileInner, stage * kStageWords + kRight);
      commit_copies();
    }
    x.store<1>(0, 0);
    w.store<1>(kRight, 0);
    w.fetch(kTileInner);
    uint base = 0;
    for (uint start = 0; start < x.inner; start += kTileInner) {
      await_groups<kAhead - 1>();
      if (kWarpgroups) warpgroup.publish_tiles();
      barrier();
      if (kWarpgroups) {
        warpgroup.begin();
        UNROLL for (uint k = 0; k < kSteps; k++) multiply(sums, base, k);
        warpgroup.end();
      }
      x.copy(start + kAhead * kTileInner, stage_after(base, kAhead));
      w.copy(start + kAhead * kTileInner, stage_after(base, kAhead) + kRight);
      commit_copies();
      let decoded = w;
      x.fetch(start + kTileInner);
      w.fetch(start + 2 * kTileInner);
      UNROLL for (uint k = 0; k < kSteps; k++) {
        if (!kWarpgroups) multiply(sums, base, k);
        decoded.store<kSteps>(stage_after(base, 1) + kRight, k);
      }
      x.store<1>(stage_after(base, 1), 0);
      if (kWarpgroups) warpgroup.await_products<kRunning>();
      base = stage_after(base, 1);
    }
    if (kWarpgroups) warpgroup.await_sums<kDown * kAcross>(sums);
    barrier();
  }
}

// One batch entry: `input`, which is [rows, inner], by `weights`, whose `weight_rows` rows zip kMatrices
// matrices. A transposed side is given as [inner, rows]. The results are the rows of `after` from `first_row`.
// An entry that `skips` reads neither side.
public void matmul<let kMatrices : uint, let kLeftTransposed : bool, let kRightTransposed : bool,
                   X : IWeights, W : IWeights, After : IExpr>(
    X input, uint inner, uint first_row, uint rows, W weights, uint weight_rows, After after, uint tile,
    uint thread, bool skips = false) {
  // Neighbouring workgroups share a tile of the longer side, which then comes from memory once.
  let tiles_down = (rows + kTileRows - 1) / kTileRows;
  let tiles_across = (weight_rows + kTileOutputs - 1) / kTileOutputs;
  let top = (rows <= weight_rows ? tile % tiles_down : tile / tiles_across) * kTileRows;
  let side = (rows <= weight_rows ? tile / tiles_down : tile % tiles_across) * kTileOutputs;
  let subgroup = thread / kLanes;
  let corner = kWarpgroups
                   ? uint2(thread / kWarpgroupThreads * kDown * kRowStep + subgroup % 4 * kM, 0)
                   : uint2(subgroup / kSubgroupsAcross * kDown * kM, subgroup % kSubgroupsAcross * kAcross * kN);

  Sums sums[kDown * kAcross];
  UNROLL for (uint i = 0; i < kDown * kAcross; i++) sums[i] = Sums(0.0);
  Pipeline<X, kLeftTransposed, W, kRightTransposed> pipeline = {
    { input, rows, inner, top, thread }, { weights, weight_rows, inner, side, thread }, corner
  };
  if (!skips) {
    if (kStages == 1) {
      pipeline.run_one_stage(sums);
    } else {
      pipeline.run_stages(sums);
    }
  }
  finish<kMatrices>(sums, after, first_row, rows, uint2(top, side) + corner, thread);
}
