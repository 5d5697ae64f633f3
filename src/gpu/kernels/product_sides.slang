// The sides of the products in tile_product.slang.
module product_sides;

__exported import expr;

public extern static const uint kTileInner = 4;  // The inner values of a stage.
public static const uint kInnerQuads = kTileInner / 4;

// A [rows, inner] matrix, as one thread loads it: a unit at a time.
public interface ISide {
  associatedtype Unit;
  // A unit is kQuads quads along one row. Otherwise it is one quad: a value from each of four rows.
  static const bool kAlongInner;
  static const uint kQuads;
  // Whether neighbouring threads should load neighbours along the inner axis, rather than neighbouring rows.
  static const bool kThreadsAlongInner;

  // The unit at `row`, and `offset` into the stage from `start`. Past the inner axis it decodes to zeros, and
  // past the rows to anything. Nothing here should wait for the load.
  Unit load(uint row, uint start, uint offset);
  float4 decode(Unit unit, uint quad);
}

// The row and column of a thread's item i, in a grid that the workgroup covers in order. Where it can, this
// shows the compiler that a thread keeps to one column.
public uint2 share_of<let kColumns : uint>(uint i, uint thread) {
  if (kThreads % kColumns == 0) {
    return uint2(thread / kColumns + i * (kThreads / kColumns), thread % kColumns);
  }
  return uint2((i * kThreads + thread) / kColumns, (i * kThreads + thread) % kColumns);
}

// Four rows by four inner values of a side. Quad k has each row's value k.
public struct Square {
  float4 quads[4];

  // From four of the side's quads.
  public static Square of<S : ISide>(float4 a, float4 b, float4 c, float4 d) {
    Square square;
    square.quads[0] = S.kAlongInner ? float4(a.x, b.x, c.x, d.x) : a;
    square.quads[1] = S.kAlongInner ? float4(a.y, b.y, c.y, d.y) : b;
    square.quads[2] = S.kAlongInner ? float4(a.z, b.z, c.z, d.z) : c;
    square.quads[3] = S.kAlongInner ? float4(a.w, b.w, c.w, d.w) : d;
    return square;
  }
}

// Four rows by four outputs.
public struct SquareSums {
  public float4 rows[4];

  public __init() {
    [ForceUnroll] for (uint r = 0; r < 4; r++) rows[r] = 0;
  }

  [mutating] public void add(Square left, Square right, uint k) {
    rows[0] += left.quads[k].x * right.quads[k];
    rows[1] += left.quads[k].y * right.quads[k];
    rows[2] += left.quads[k].z * right.quads[k];
    rows[3] += left.quads[k].w * right.quads[k];
  }
}

// Elements of T, loaded now and widened later.
public struct Raw<T : IElement> {
  public Address address;

  public uint one(uint at) { return T.kBytes == 2 ? address.load16(at * 2) : address.load32(at * 4); }

  public Raw<T> from(uint at) { return { address.advanced(at * T.kBytes) }; }

  // Those of four elements, `step` apart, that are wanted. The others are zeros.
  public uint4 spaced(uint at, uint step, bool4 wanted) {
    let first = from(at);
    uint4 bits = 0;
    [ForceUnroll] for (uint i = 0; i < 4; i++) {
      if (wanted[i]) bits[i] = first.one(i * step);
    }
    return bits;
  }

  // Four neighbours from an offset that 4 divides. 16-bit ones stay in pairs.
  public uint4 run(uint at) {
    return T.kBytes == 2 ? uint4(address.load64(at * 2), 0, 0) : address.load128(at * 4);
  }

  public static float widen_one(uint bits) { return widen(uint4(bits)).x; }
  public static float4 widen(uint4 bits, bool is_run = false) {
    return asfloat(T.widen(T.kBytes == 2 && is_run ? split_halves(bits.xy) : bits));
  }
}

// A matrix with any strides. Its quads lie along the inner axis or across it, whichever is `step`.
public struct StridedSide<T : IElement, let kAlong : bool> : ISide {
  public typealias Unit = uint4;
  public static const bool kAlongInner = kAlong, kThreadsAlongInner = kAlong;
  public static const uint kQuads = 1;
  public Raw<T> elements;
  public uint offset, batch, batch_stride;
  public uint rows, row_stride, inner, inner_stride;

  bool has_runs() {
    let others = kAlong ? inner | row_stride : rows | inner_stride;
    return (kAlong ? inner_stride : row_stride) == 1 && (offset | batch_stride | others) % 4 == 0;
  }

  public uint4 load(uint row, uint start, uint along) {
    let k = start + along;
    let first = kAlong ? min(row, rows - 1) : min(row, (rows - 1) & ~3u);
    let at = offset + batch * batch_stride + first * row_stride + k * inner_stride;
    uint4 bits = 0;
    if (has_runs()) {
      if (inner % kTileInner == 0 || k < inner) bits = elements.run(at);
      return bits;
    }
    // A stride may be negative, so each offset must wrap by itself.
    [ForceUnroll] for (uint i = 0; i < 4; i++) {
      if (kAlong ? k + i < inner : k < inner && first + i < rows) {
        bits[i] = elements.one(at + i * (kAlong ? inner_stride : row_stride));
      }
    }
    return bits;
  }

  public float4 decode(uint4 unit, uint quad) { return Raw<T>.widen(unit, has_runs()); }
}
