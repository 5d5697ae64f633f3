// Matrix products in f32, on any device: the core of matmul_tiled and of convolution, which differ in how they
// read the two sides.
//
// A workgroup computes kTileRows by kTileOutputs sums, and stages both sides in shared memory, kTileInner
// values at a time, while the next ones are on their way to registers. Each side is staged as it was loaded, so
// nothing is transposed and every access is a quad. The threads form one or more slices, each of which covers
// the tile and takes a share of every stage.
module tile_product;

__exported import expr;

public extern static const uint kTileRows = 4, kTileOutputs = 4, kTileInner = 4;
public extern static const uint kThreadRows = 4, kThreadOutputs = 4;
// With two stages, one is filled while the other is multiplied.
public extern static const uint kStages = 1;
// In quads of shared memory: the sides of one stage, and all that there is.
public extern static const uint kLeftQuads = 0, kRightQuads = 0, kSharedQuads = kThreads;
// The sums leave through shared memory, this many of each thread's rows at a time.
public extern static const uint kPassRows = 4;

static const uint kDown = kTileRows / kThreadRows;  // A slice's threads.
static const uint kAcross = kTileOutputs / kThreadOutputs;
static const uint kSlices = kThreads / (kDown * kAcross);
public static const uint kInnerQuads = kTileInner / 4;

groupshared float4 staged[kSharedQuads];

// `offset` should be a constant. A signed sum may not wrap, so a compiler folds it into the instruction.
float4 load_staged(uint base, uint offset) { return staged[int(base) + int(offset)]; }
void store_staged(uint base, uint offset, float4 quad) { staged[int(base) + int(offset)] = quad; }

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

// Where the sums of a product go. It takes kQuads neighbouring quads of a row at once, one or two.
public interface ISums {
  static const uint kQuads;
  [mutating] void seek(uint row, uint column);  // Starts any loads.
  void write(Pair sums);
}

// The row and column of a thread's item i, in a grid that the workgroup covers in order. Where it can, this
// shows the compiler that a thread keeps to one column.
public uint2 share_of<let kColumns : uint>(uint i, uint thread) {
  if (kThreads % kColumns == 0) return uint2(thread / kColumns + i * (kThreads / kColumns), thread % kColumns);
  return uint2((i * kThreads + thread) / kColumns, (i * kThreads + thread) % kColumns);
}

public uint2 tile_corner(uint2 size, uint tile) {
  let tiles_down = (size.x + kTileRows - 1) / kTileRows;
  return uint2(tile % tiles_down * kTileRows, tile / tiles_down * kTileOutputs);
}

// One thread's share of a stage of one side.
struct Stager<S : ISide, let kRows : uint> {
  static const uint kUnitsDown = S.kAlongInner ? kRows : kRows / 4;
  static const uint kUnitsAlong = S.kAlongInner ? kInnerQuads / S.kQuads : kTileInner;
  static const uint kMinor = S.kThreadsAlongInner ? kUnitsAlong : kUnitsDown;
  static const uint kUnits = kUnitsDown * kUnitsAlong;
  static const uint kCount = (kUnits + kThreads - 1) / kThreads;

  // Along the inner axis, row r lies in plane r % 4. The pitches keep neighbouring threads in different banks,
  // whether they write or read. generator/tiling.cpp has the sizes that follow from them.
  static const uint kPitch = S.kAlongInner ? kInnerQuads | 1 : kRows / 4 | (S.kThreadsAlongInner ? 1 : 0);
  static const uint kPlane = (kRows / 4 * kPitch + 7) / 8 * 8 + (S.kThreadsAlongInner ? 4 : 2);

  S.Unit units[kCount];

  static bool has(uint i, uint thread) { return (i + 1) * kThreads <= kUnits || i * kThreads + thread < kUnits; }

  // Of unit i: how many lie above it, and before it.
  static uint2 place(uint i, uint thread) {
    let at = share_of<kMinor>(i, thread);
    return S.kThreadsAlongInner ? at : at.yx;
  }

  [mutating] void fetch(S side, uint top, uint start, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      let at = place(i, thread) * (S.kAlongInner ? uint2(1, 4 * S.kQuads) : uint2(4, 1));
      if (has(i, thread)) units[i] = side.load(top + at.x, start, at.y);
    }
  }

  void store(S side, uint base, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      let at = place(i, thread);
      let first = S.kAlongInner ? at.x % 4 * kPlane + at.x / 4 * kPitch + at.y * S.kQuads : at.y * kPitch + at.x;
      if (has(i, thread)) {
        [ForceUnroll] for (uint q = 0; q < S.kQuads; q++) store_staged(base + first, q, side.decode(units[i], q));
      }
    }
  }

  static uint offset_of(uint row_quad, uint inner_quad) {
    return S.kAlongInner ? row_quad * kPitch + inner_quad : inner_quad * 4 * kPitch + row_quad;
  }

  // The square that lies some quads of rows, and of the inner axis, beyond the one at `base`.
  static Square read(uint base, uint row_quads, uint inner_quads) {
    let first = offset_of(row_quads, inner_quads);
    let step = S.kAlongInner ? kPlane : kPitch;
    return Square.of<S>(load_staged(base, first), load_staged(base, first + step),
                        load_staged(base, first + 2 * step), load_staged(base, first + 3 * step));
  }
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

static const uint kSquaresDown = kThreadRows / 4, kSquaresAcross = kThreadOutputs / 4;

// A thread's squares are those at (down + i * kDown, across + j * kAcross).
struct Seat {
  uint slice, down, across;

  // Threads sit in blocks of two by two. NVIDIA's shared memory is twice as fast where such pairs read one quad.
  __init(uint thread) {
    let rest = thread % (kDown * kAcross);
    let blocks = kDown % 2 == 0 && kAcross % 2 == 0;
    slice = kSlices == 1 ? 0 : thread / (kDown * kAcross);
    down = blocks ? rest / (2 * kAcross) * 2 + rest / 2 % 2 : rest / kAcross;
    across = blocks ? rest % (2 * kAcross) / 4 * 2 + rest % 2 : rest % kAcross;
  }
}

void multiply_stage<L : ISide, R : ISide>(inout SquareSums sums[kSquaresDown * kSquaresAcross], uint base,
                                          Seat seat) {
  typealias Left = Stager<L, kTileRows>;
  typealias Right = Stager<R, kTileOutputs>;
  let left_base = base + Left.offset_of(seat.down, seat.slice);
  let right_base = base + kLeftQuads + Right.offset_of(seat.across, seat.slice);
  UNROLL for (uint quad = 0; quad < kInnerQuads; quad += kSlices) {
    Square left[kSquaresDown];
    [ForceUnroll] for (uint i = 0; i < kSquaresDown; i++) left[i] = Left.read(left_base, i * kDown, quad);
    [ForceUnroll] for (uint j = 0; j < kSquaresAcross; j++) {
      let right = Right.read(right_base, j * kAcross, quad);
      [ForceUnroll] for (uint k = 0; k < 4; k++) {
        [ForceUnroll] for (uint i = 0; i < kSquaresDown; i++) sums[i * kSquaresAcross + j].add(left[i], right, k);
      }
    }
  }
}

// Adds the slices' sums, and hands them on with neighbouring threads at neighbouring columns. The result's
// expression appears only once, however large it is.
void finish_tile<Result : ISums>(SquareSums sums[kSquaresDown * kSquaresAcross], Result result, uint2 size,
                               uint2 corner, Seat seat, uint thread) {
  static const uint kRowQuads = kTileOutputs / 4;
  static const uint kSliceQuads = kPassRows * kDown * kRowQuads;
  for (uint pass = 0; pass < kThreadRows / kPassRows; pass++) {
    barrier();
    [ForceUnroll] for (uint r = 0; r < kThreadRows; r++) {
      let first = seat.slice * kSliceQuads + (r % kPassRows * kDown + seat.down) * kRowQuads + seat.across;
      if (r / kPassRows == pass) {
        [ForceUnroll] for (uint j = 0; j < kSquaresAcross; j++) {
          staged[first + j * kAcross] = sums[r / 4 * kSquaresAcross + j].rows[r % 4];
        }
      }
    }
    barrier();
    [loop] for (uint at = thread * Result.kQuads; at < kSliceQuads; at += kThreads * Result.kQuads) {
      let r = pass * kPassRows + at / kRowQuads / kDown;
      let row = corner.x + (r / 4 * kDown + at / kRowQuads % kDown) * 4 + r % 4;
      let column = corner.y + at % kRowQuads * 4;
      if (row >= size.x || column >= size.y) continue;
      var cursor = result;
      cursor.seek(row, column);
      var total = Pair(staged[at], staged[at + Result.kQuads - 1]);
      for (uint slice = 1; slice < kSlices; slice++) {
        total.first += load_staged(at, slice * kSliceQuads);
        total.second += load_staged(at, slice * kSliceQuads + Result.kQuads - 1);
      }
      cursor.write(total);
    }
  }
}

// One tile of a result of `size` rows and columns, summed over the inner values from span.x up to span.y. That
// is whole stages, or ends where the sides do.
public void multiply_tile<L : ISide, R : ISide, Result : ISums>(L left, R right, Result result, uint2 size,
                                                              uint2 span, uint tile, uint thread) {
  let corner = tile_corner(size, tile);
  let seat = Seat(thread);
  SquareSums sums[kSquaresDown * kSquaresAcross];
  [ForceUnroll] for (uint i = 0; i < kSquaresDown * kSquaresAcross; i++) sums[i] = SquareSums();

  Stager<L, kTileRows> next_left;
  Stager<R, kTileOutputs> next_right;
  await_inputs();
  next_left.fetch(left, corner.x, span.x, thread);
  next_right.fetch(right, corner.y, span.x, thread);
  uint base = 0;
  [loop] for (uint start = span.x + kTileInner;; start += kTileInner) {
    next_left.store(left, base, thread);
    next_right.store(right, base + kLeftQuads, thread);
    barrier();
    if (start < span.y) {
      next_left.fetch(left, corner.x, start, thread);
      next_right.fetch(right, corner.y, start, thread);
    }
    multiply_stage<L, R>(sums, base, seat);
    if (start >= span.y) break;
    if (kStages == 1) barrier();
    base = (kStages - 1) * (kLeftQuads + kRightQuads) - base;
  }
  finish_tile(sums, result, size, corner, seat, thread);
}

// The sums over one part of an inner axis that is split over workgroups: quads [parts, rows, row_quads].
public struct Part : ISums {
  public static const uint kQuads = 1;
  public Address address;
  public uint first, row_quads;
  public uint at = 0;

  [mutating] public void seek(uint row, uint column) { at = first + row * row_quads + column / 4; }
  public void write(Pair sums) { address.store128(at * 16, asuint(sums.first)); }
}

// Adds the parts in a fixed order. kTeam threads share each sum, a workgroup apart from its neighbours'.
public void add_parts<let kTeam : uint, Result : ISums>(Part part, uint parts, Result result, uint rows,
                                                      uint workgroup, uint thread) {
  static const uint kWidth = kThreads / kTeam;
  let quads = rows * part.row_quads;
  let wanted = (workgroup * kWidth + thread % kWidth) * Result.kQuads;
  let at = min(wanted, quads - Result.kQuads);
  let writes = thread < kWidth && wanted < quads;
  var cursor = result;
  if (writes) cursor.seek(at / part.row_quads, at % part.row_quads * 4);

  float4 totals[Result.kQuads];
  [ForceUnroll] for (uint q = 0; q < Result.kQuads; q++) {
    totals[q] = 0;
    for (uint first = thread / kWidth; first < parts; first += 4 * kTeam) {
      float4 terms[4];
      [ForceUnroll] for (uint i = 0; i < 4; i++) {
        let index = first + i * kTeam;
        terms[i] = 0;
        if (index < parts) terms[i] = asfloat(part.address.load128((part.first + index * quads + at + q) * 16));
      }
      totals[q] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
    }
    if (kTeam == 1) continue;
    if (q > 0) barrier();
    staged[thread] = totals[q];
    barrier();
    for (uint i = 1; writes && i < kTeam; i++) totals[q] += staged[thread + i * kWidth];
  }
  if (writes) cursor.write(Pair(totals[0], totals[Result.kQuads - 1]));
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
  public uint4 run(uint at) { return T.kBytes == 2 ? uint4(address.load64(at * 2), 0, 0) : address.load128(at * 4); }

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

// An expression that takes the sums of rows from `first_row`. The product's columns zip kMatrices matrices.
public struct IntoRows<After : IExpr, let kMatrices : uint> : ISums {
  public static const uint kQuads = kMatrices;
  public After after;
  public uint first_row;

  [mutating] public void seek(uint row, uint column) { after.seek(first_row + row, column / kMatrices); }
  public void write(Pair sums) { after.evaluate(sums); }
}
