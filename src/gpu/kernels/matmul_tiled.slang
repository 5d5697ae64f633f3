// Matrix products in f32, for any operands on any device. A workgroup stages both sides of a tile in shared
// memory, 32 inner values at a time, and each thread sums kThreadRows rows by 8 outputs in registers.
module matmul_tiled;

__exported import expr;
__exported import formats;

public extern static const uint kTileRows, kTileOutputs, kThreadRows;

static const uint kQuads = 8;           // Along the inner axis.
static const uint kPitch = kQuads + 1;  // Keeps neighbouring rows in different banks.
static const uint kAcross = kTileOutputs / 8;
static const uint kDown = kTileRows / kThreadRows;

groupshared float4 left_tile[kTileRows * kPitch];
groupshared float4 right_tile[kTileOutputs * kPitch];  // Output 8 * i + j is in row j * kAcross + i.

void stage_right<W : IWeights>(W weights, uint2 size, uint first_row, uint start, uint thread) {
  static const uint kBlocks = kQuads * 4 / W.kWidth;
  for (uint i = thread; i < kTileOutputs * kBlocks; i += kThreads) {
    let row = i / kBlocks;
    let block = start / W.kWidth + i % kBlocks;
    let loaded = weights.load(min(first_row + row, size.x - 1), min(block, size.y - 1));
    let at = (row % 8 * kAcross + row / 8) * kPitch + i % kBlocks * (W.kWidth / 4);
    [ForceUnroll] for (uint quad = 0; quad < W.kWidth / 4; quad++) {
      right_tile[at + quad] = block < size.y ? W.decode(loaded, quad) : float4(0);
    }
  }
}

// One batch entry: `rows` rows of the expressions from `first_row`, by `weights`, whose `weight_rows` rows
// zip kMatrices matrices.
public void matmul<let kMatrices : uint, Before : IExpr, W : IWeights, After : IExpr>(
    Before before, uint first_row, uint rows, W weights, uint weight_rows, After after, uint tile,
        uint thread) {
  let tiles_down = (rows + kTileRows - 1) / kTileRows;
  let top = tile % tiles_down * kTileRows;
  let side = tile / tiles_down * kTileOutputs;
  let size = uint2(weight_rows, (before.columns() + W.kWidth - 1) / W.kWidth);
  let across = thread % kAcross;
  let down = thread / kAcross;

  float4 sums[kThreadRows * 2];
  UNROLL for (uint i = 0; i < kThreadRows * 2; i++) sums[i] = 0;

  for (uint start = 0; start < before.columns(); start += kQuads * 4) {
    for (uint i = thread; i < kTileRows * kQuads; i += kThreads) {
      let row = first_row + min(top + i / kQuads, rows - 1);
      left_tile[i / kQuads * kPitch + i % kQuads] = padded_result(before, row, start + i % kQuads * 4);
    }
    stage_right(weights, size, side, start, thread);
    barrier();
    for (uint quad = 0; quad < kQuads; quad++) {
      float4 x[kThreadRows];
      UNROLL for (uint r = 0; r < kThreadRows; r++) x[r] = left_tile[(r * kDown + down) * kPitch + quad];
      UNROLL for (uint j = 0; j < 8; j++) {
        let w = right_tile[(j * kAcross + across) * kPitch + quad];
        UNROLL for (uint r = 0; r < kThreadRows; r++) {
          [ForceUnroll] for (uint k = 0; k < 4; k++) sums[r * 2 + j / 4][j % 4] += x[r][k] * w[k];
        }
      }
    }
    barrier();
  }

  UNROLL for (uint r = 0; r < kThreadRows; r++) {
    let row = top + r * kDown + down;
    UNROLL for (uint quad = 0; quad < 2; quad += kMatrices) {
      let column = (side + across * 8) / kMatrices + quad * 4;
      if (row < rows && column < after.columns()) {
        evaluate_at(after, first_row + row, column, Pair(sums[r * 2 + quad], sums[r * 2 + 1]));
      }
    }
  }
}
