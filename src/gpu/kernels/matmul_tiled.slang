// Matrix products in f32, for any operands on any device.
module matmul_tiled;

__exported import formats;
__exported import tile_product;

// A matrix that is read in blocks: one in a weight format, or two that are zipped.
public struct BlockSide<W : IWeights> : ISide {
  public struct Unit {
    Block block;
    bool inside;
  }
  public static const bool kAlongInner = true, kThreadsAlongInner = true;
  public static const uint kQuads = W.kWidth / 4;
  public W weights;
  public uint rows, inner;

  public Unit load(uint row, uint start, uint offset) {
    Unit unit;
    unit.block = weights.load(min(row, rows - 1), min(start + offset, inner - 1) / W.kWidth);
    unit.inside = start + offset < inner;
    return unit;
  }

  public float4 decode(Unit unit, uint quad) { return unit.inside ? W.decode(unit.block, quad) : float4(0); }
}

public BlockSide<W> in_blocks<W : IWeights>(W weights, uint rows, uint inner) {
  return { weights, rows, inner };
}

// Rows of an expression, from `first_row`.
public struct ComputedSide<E : IExpr> : ISide {
  public typealias Unit = float4;
  public static const bool kAlongInner = true, kThreadsAlongInner = true;
  public static const uint kQuads = 1;
  public E expr;
  public uint first_row, rows;

  public float4 load(uint row, uint start, uint offset) {
    return padded_result(expr, first_row + min(row, rows - 1), start + offset);
  }
  public float4 decode(float4 unit, uint quad) { return unit; }
}

Square load_square<S : ISide>(S side, uint row, uint start) {
  float4 quads[4];
  [ForceUnroll] for (uint i = 0; i < 4; i++) {
    quads[i] = side.decode(S.kAlongInner ? side.load(row + i, start, 0) : side.load(row, start, i), 0);
  }
  return Square.of<S>(quads[0], quads[1], quads[2], quads[3]);
}

// For matrices far smaller than a tile: one thread sums one square of the result, straight from memory.
public void multiply_square<L : ISide, R : ISide, Sums : ISums>(L left, R right, Sums result, uint2 size,
                                                                uint inner, uint square) {
  let across = (size.y + 3) / 4;
  let corner = uint2(square / across, square % across) * 4;
  var sums = SquareSums();
  for (uint start = 0; start < inner; start += 4) {
    let a = load_square(left, corner.x, start);
    let b = load_square(right, corner.y, start);
    [ForceUnroll] for (uint k = 0; k < 4; k++) sums.add(a, b, k);
  }
  UNROLL for (uint r = 0; r < 4; r++) {
    if (corner.x + r < size.x) {
      var cursor = result;
      cursor.seek(corner.x + r, corner.y);
      cursor.write(Pair(sums.rows[r]));
    }
  }
}
