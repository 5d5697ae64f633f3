// Matrix products on cooperative matrices. A workgroup decodes both sides of a tile into f16 in shared
// memory, kTileInner values at a time, while the next ones are on their way to registers. Its subgroups form
// a grid over the tile.
module matmul_cooperative;

__exported import expr;
__exported import formats;
import matrices;

public extern static const uint kTileRows, kTileOutputs, kTileInner;
public extern static const uint kSubgroupsAcross;
// With two stages, one is filled while the other is multiplied, and f16 is copied to it directly.
public extern static const uint kStages;

static const uint kPitch = kTileInner / 8 + 1;  // The extra word keeps neighbouring rows in different banks.
static const uint kStageWords = (kTileRows + kTileOutputs) * kPitch;
static const uint kAcross = kTileOutputs / kSubgroupsAcross / kN;  // A subgroup's matrices.
static const uint kDown = kTileRows / (kThreads / kLanes / kSubgroupsAcross) / kM;

// One thread's blocks of a [kRows, kTileInner] slice of one side.
struct Slice<W : IWeights, let kRows : uint> {
  static const uint kRowBlocks = kTileInner / W.kWidth;
  static const uint kRowStep = kThreads / kRowBlocks;
  static const uint kCount = (kRows + kRowStep - 1) / kRowStep;

  Block blocks[kCount];
  bool inside;

  static bool copies() { return kStages > 1 && W.holds_halves(); }
  static bool covers(uint row) { return kRows % kRowStep == 0 || row < kRows; }
  static uint word(uint row, uint thread) { return row * kPitch + thread % kRowBlocks * (W.kWidth / 8); }

  // `size` is the side's rows and inner values. Past their end, it reads the last ones again.
  [mutating] void fetch(W side, uint2 size, uint first_row, uint start, uint base, uint thread) {
    let row_blocks = (size.y + W.kWidth - 1) / W.kWidth;
    let wanted = start / W.kWidth + thread % kRowBlocks;
    let block = min(wanted, row_blocks - 1);
    inside = size.y % kTileInner == 0 || wanted < row_blocks;
    UNROLL for (uint i = 0; i < kCount; i++) {
      let row = thread / kRowBlocks + i * kRowStep;
      let source = min(first_row + min(row, kRows - 1), size.x - 1);
      if (!copies()) {
        blocks[i] = side.load(source, block);
      } else if (covers(row)) {
        Address address;
        let offset = side.locate(source, block, address);
        copy_word(base + word(row, thread), address, offset, inside);
      }
    }
  }

  // Share `part` of kParts. It does nothing for a side that is copied.
  void store<let kParts : uint>(uint base, uint part, uint thread) {
    static const uint kOctets = W.kWidth / 8;
    UNROLL for (uint i = 0; i < kCount; i++) {
      let row = thread / kRowBlocks + i * kRowStep;
      [ForceUnroll] for (uint octet = 0; octet < kOctets; octet++) {
        if (copies() || !covers(row) || (i * kOctets + octet) * kParts / (kCount * kOctets) != part) continue;
        store_word(base + word(row, thread) + octet, inside ? W.decode_halves(blocks[i], octet) : uint4(0));
      }
    }
  }
}

// One step along the inner axis, from the words of the two sides at `left` and `right`.
void multiply(inout Sums sums[kDown * kAcross], uint left, uint right) {
  Right w[kAcross];
  UNROLL for (uint j = 0; j < kAcross; j++) w[j] = load_right_transposed(right + j * kN * kPitch, kPitch);
  UNROLL for (uint i = 0; i < kDown; i++) {
    let x = load_left(left + i * kM * kPitch, kPitch);
    UNROLL for (uint j = 0; j < kAcross; j++) {
      sums[i * kAcross + j] = multiply_add(x, w[j], sums[i * kAcross + j]);
    }
  }
}

// Which thread holds which sum is the device's secret, so a subgroup passes each strip of them through shared
// memory.
void finish<let kMatrices : uint, After : IExpr>(
    Sums sums[kDown * kAcross], After after, uint first_row, uint rows, uint2 corner, uint thread) {
  static const uint kStripPitch = kAcross * kN / 4 + 1;
  static const uint kRowQuads = kAcross * kN / 4 / kMatrices;
  static const uint kCount = (kM * kRowQuads + kLanes - 1) / kLanes;
  let strip = thread / kLanes * kM * kStripPitch;
  UNROLL for (uint i = 0; i < kDown; i++) {
    // All loads start before the first store, which they could not otherwise pass.
    After cursors[kCount];
    UNROLL for (uint c = 0; c < kCount; c++) {
      let index = c * kLanes + thread % kLanes;
      cursors[c] = after;
      cursors[c].seek(first_row + min(corner.x + i * kM + index / kRowQuads, rows - 1),
                      min(corner.y / kMatrices + index % kRowQuads * 4, (after.columns() - 1) & ~3u));
    }
    subgroup_barrier();
    UNROLL for (uint j = 0; j < kAcross; j++) {
      store_sums(sums[i * kAcross + j], strip + j * kN / 4, kStripPitch);
    }
    subgroup_barrier();
    UNROLL for (uint c = 0; c < kCount; c++) {
      let index = c * kLanes + thread % kLanes;
      let inside = corner.x + i * kM + index / kRowQuads < rows &&
                   corner.y / kMatrices + index % kRowQuads * 4 < after.columns();
      if (index < kM * kRowQuads && inside) {
        let at = strip + index / kRowQuads * kStripPitch + index % kRowQuads * kMatrices;
        cursors[c].evaluate(Pair(asfloat(load_word(at)), asfloat(load_word(at + kMatrices - 1))));
      }
    }
  }
}

// One batch entry: `input`, which is [rows, inner], by `weights`, whose `weight_rows` rows zip kMatrices
// matrices. The results are the rows of `after` from `first_row`.
public void matmul<let kMatrices : uint, X : IWeights, W : IWeights, After : IExpr>(
    X input, uint inner, uint first_row, uint rows, W weights, uint weight_rows, After after, uint tile,
        uint thread) {
  // Neighbouring workgroups share weights, which then come from memory once.
  let tiles_down = (rows + kTileRows - 1) / kTileRows;
  let top = tile % tiles_down * kTileRows;
  let side = tile / tiles_down * kTileOutputs;
  let subgroup = thread / kLanes;
  let corner = uint2(subgroup / kSubgroupsAcross * kDown * kM, subgroup % kSubgroupsAcross * kAcross * kN);
  let left = corner.x * kPitch;
  let right = (kTileRows + corner.y) * kPitch;

  Sums sums[kDown * kAcross];
  UNROLL for (uint i = 0; i < kDown * kAcross; i++) sums[i] = Sums(0.0);

  static const uint kSteps = kTileInner / kK;
  static const uint kRight = kTileRows * kPitch;
  let x_size = uint2(rows, inner);
  let w_size = uint2(weight_rows, inner);
  Slice<X, kTileRows> x = {};
  Slice<W, kTileOutputs> w = {};
  x.fetch(input, x_size, top, 0, 0, thread);
  w.fetch(weights, w_size, side, 0, kRight, thread);

  if (kStages == 1) {
    for (uint next = kTileInner; next < inner + kTileInner; next += kTileInner) {
      x.store<1>(0, 0, thread);
      w.store<1>(kRight, 0, thread);
      x.fetch(input, x_size, top, next, 0, thread);
      w.fetch(weights, w_size, side, next, kRight, thread);
      barrier();
      UNROLL for (uint k = 0; k < kSteps; k++) multiply(sums, left + k * kK / 8, right + k * kK / 8);
      barrier();
    }
  } else {
    // Decoding the next slice shares the arithmetic units with the products of this one, so that neither
    // waits. Its loads then have to start a slice earlier still.
    let w_lead = w.copies() ? 0 : kTileInner;
    x.store<1>(0, 0, thread);
    w.store<1>(kRight, 0, thread);
    if (!w.copies()) w.fetch(weights, w_size, side, kTileInner, 0, thread);
    uint stage = 0;
    for (uint next = kTileInner; next < inner + kTileInner; next += kTileInner) {
      await_copies();
      barrier();
      let other = kStageWords - stage;
      let decoded = w;
      x.fetch(input, x_size, top, next, other, thread);
      w.fetch(weights, w_size, side, next + w_lead, other + kRight, thread);
      UNROLL for (uint k = 0; k < kSteps; k++) {
        multiply(sums, stage + left + k * kK / 8, stage + right + k * kK / 8);
        decoded.store<kSteps>(other + kRight, k, thread);
      }
      x.store<1>(other, 0, thread);
      stage = other;
    }
    await_copies();
    barrier();
  }
  finish<kMatrices>(sums, after, first_row, rows, uint2(top, side) + corner, thread);
}
