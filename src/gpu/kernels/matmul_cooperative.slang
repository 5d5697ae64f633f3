// Matrix products on cooperative matrices. A workgroup decodes both sides of a tile into f16 in shared memory, kTileInner
// values at a time, while the next ones are on their way to registers. Its subgroups form a grid over the tile.
module matmul_cooperative;

__exported import expr;
__exported import formats;
import matrices;

public extern static const uint kTileRows, kTileOutputs, kTileInner;
public extern static const uint kSubgroupsAcross;
public extern static const uint kAhead;  // Slices of weights in flight. They come from memory, and the input from the cache.
public extern static const uint kStages;  // With two, one is filled while the other is multiplied.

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

  // `size` is the side's rows and inner values.
  [mutating] void load(W side, uint2 size, uint first_row, uint start, uint thread) {
    let row_blocks = (size.y + W.kWidth - 1) / W.kWidth;
    let block = start / W.kWidth + thread % kRowBlocks;
    inside = size.y % (kAhead * kTileInner) == 0 || block < row_blocks;
    UNROLL for (uint i = 0; i < kCount; i++) {
      let row = min(thread / kRowBlocks + i * kRowStep, kRows - 1);
      blocks[i] = side.load(min(first_row + row, size.x - 1), min(block, row_blocks - 1));
    }
  }

  void store(uint base, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      let row = thread / kRowBlocks + i * kRowStep;
      if (kRows % kRowStep == 0 || row < kRows) {
        [ForceUnroll] for (uint octet = 0; octet < W.kWidth / 8; octet++) {
          let at = base + row * kPitch + thread % kRowBlocks * (W.kWidth / 8) + octet;
          tiles[at] = inside ? W.decode_halves(blocks[i], octet) : uint4(0);
        }
      }
    }
  }
}

void multiply(inout Sums sums[kDown * kAcross], uint left, uint right) {
  UNROLL for (uint k = 0; k < kTileInner / 8; k += kK / 8) {
    Right w[kAcross];
    UNROLL for (uint j = 0; j < kAcross; j++) w[j] = load_right_transposed(right + j * kN * kPitch + k, kPitch);
    UNROLL for (uint i = 0; i < kDown; i++) {
      let x = load_left(left + i * kM * kPitch + k, kPitch);
      UNROLL for (uint j = 0; j < kAcross; j++) sums[i * kAcross + j] = multiply_add(x, w[j], sums[i * kAcross + j]);
    }
  }
}

// Which thread holds which sum is the device's secret, so a subgroup passes each strip of them through shared memory.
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
    UNROLL for (uint j = 0; j < kAcross; j++) store_sums(sums[i * kAcross + j], strip + j * kN / 4, kStripPitch);
    subgroup_barrier();
    UNROLL for (uint c = 0; c < kCount; c++) {
      let index = c * kLanes + thread % kLanes;
      let inside = corner.x + i * kM + index / kRowQuads < rows && corner.y / kMatrices + index % kRowQuads * 4 < after.columns();
      if (index < kM * kRowQuads && inside) {
        let at = strip + index / kRowQuads * kStripPitch + index % kRowQuads * kMatrices;
        cursors[c].evaluate(Pair(asfloat(tiles[at]), asfloat(tiles[at + kMatrices - 1])));
      }
    }
  }
}

// One batch entry: `input`, which is [rows, inner], by `weights`, whose `weight_rows` rows zip kMatrices matrices.
// The results are the rows of `after` from `first_row`.
public void matmul<let kMatrices : uint, X : IWeights, W : IWeights, After : IExpr>(
    X input, uint inner, uint first_row, uint rows, W weights, uint weight_rows, After after, uint tile, uint thread) {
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

  Slice<X, kTileRows> x = {};
  Slice<W, kTileOutputs> w[kAhead] = {};
  x.load(input, uint2(rows, inner), top, 0, thread);
  [ForceUnroll] for (uint i = 0; i < kAhead; i++) w[i].load(weights, uint2(weight_rows, inner), side, i * kTileInner, thread);
  uint stage = 0;
  for (uint start = 0; start < inner; start += kAhead * kTileInner) {
    [ForceUnroll] for (uint i = 0; i < kAhead; i++) {
      x.store(stage, thread);
      w[i].store(stage + kTileRows * kPitch, thread);
      // Loading past the end repeats the last block, and keeps a branch out of the loop.
      x.load(input, uint2(rows, inner), top, start + (i + 1) * kTileInner, thread);
      w[i].load(weights, uint2(weight_rows, inner), side, start + (i + kAhead) * kTileInner, thread);
      barrier();
      multiply(sums, stage + left, stage + right);
      if (kStages == 1) {
        barrier();
      } else {
        stage = kStageWords - stage;
      }
    }
  }
  if (kStages != 1) barrier();
  finish<kMatrices>(sums, after, first_row, rows, uint2(top, side) + corner, thread);
}
