// Matrix products in f32, on any device: the core of matmul_tiled and of convolution, which differ in how
// they read the two sides.
//
// A workgroup computes kTileRows by kTileOutputs sums, and stages both sides in shared memory, kTileInner
// values at a time, while the next ones are on their way to registers. Each side is staged as it was loaded,
// so nothing is transposed and every access is a quad. The threads form one or more slices, each of which
// covers the tile and takes a share of every stage.
module tile_product;

__exported import product_results;
__exported import product_sides;

public extern static const uint kTileRows = 4, kTileOutputs = 4;
public extern static const uint kThreadRows = 4, kThreadOutputs = 4;
// With two stages, one is filled while the other is multiplied.
public extern static const uint kStages = 1;
// The stages that are on their way to registers at once.
public extern static const uint kAhead = 1;
// In quads of shared memory: the sides of one stage, and all that there is.
public extern static const uint kLeftQuads = 0, kRightQuads = 0, kSharedQuads = 1;
// The sums leave through shared memory, this many of each thread's rows at a time.
public extern static const uint kPassRows = 4;

static const uint kDown = kTileRows / kThreadRows;  // A slice's threads.
static const uint kAcross = kTileOutputs / kThreadOutputs;
static const uint kSlices = kThreads / (kDown * kAcross);

groupshared float4 staged[kSharedQuads];

// `offset` should be a constant. A signed sum may not wrap, so a compiler folds it into the instruction.
float4 load_staged(uint base, uint offset) { return staged[int(base) + int(offset)]; }
void store_staged(uint base, uint offset, float4 quad) { staged[int(base) + int(offset)] = quad; }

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

  // Along the inner axis, row r lies in plane r % 4. The pitches keep neighbouring threads in different
  // banks, whether they write or read. generator/tiling.cpp has the sizes that follow from them.
  static const uint kPitch = S.kAlongInner ? kInnerQuads | 1 : kRows / 4 | (S.kThreadsAlongInner ? 1 : 0);
  static const uint kPlane = (kRows / 4 * kPitch + 7) / 8 * 8 + (S.kThreadsAlongInner ? 4 : 2);

  S.Unit units[kCount];

  static bool has(uint i, uint thread) {
    return (i + 1) * kThreads <= kUnits || i * kThreads + thread < kUnits;
  }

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
      let first =
          S.kAlongInner ? at.x % 4 * kPlane + at.x / 4 * kPitch + at.y * S.kQuads : at.y * kPitch + at.x;
      if (has(i, thread)) {
        [ForceUnroll] for (uint q = 0; q < S.kQuads; q++) {
          store_staged(base + first, q, side.decode(units[i], q));
        }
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

static const uint kSquaresDown = kThreadRows / 4, kSquaresAcross = kThreadOutputs / 4;

// A thread's squares are those at (down + i * kDown, across + j * kAcross).
struct Seat {
  uint slice, down, across;

  // Threads sit in blocks of two by two. NVIDIA's shared memory is twice as fast where such pairs read one
  // quad.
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
        [ForceUnroll] for (uint i = 0; i < kSquaresDown; i++) {
          sums[i * kSquaresAcross + j].add(left[i], right, k);
        }
      }
    }
  }
}

static const uint kRowQuads = kTileOutputs / 4;
static const uint kSliceQuads = kPassRows * kDown * kRowQuads;

// One pass of every slice's sums. Neighbouring items are neighbouring columns.
struct TileSums<Result : ISums> : IOutlet {
  static const uint kItems = kSliceQuads / Result.kQuads;
  typealias Cursor = Result;
  Result result;
  uint2 size, corner;
  uint pass;

  bool seek(uint item, out Result cursor) {
    let at = item * Result.kQuads;
    let r = pass * kPassRows + at / kRowQuads / kDown;
    let row = corner.x + (r / 4 * kDown + at / kRowQuads % kDown) * 4 + r % 4;
    let column = corner.y + at % kRowQuads * 4;
    cursor = result;
    if (row < size.x && column < size.y) cursor.seek(row, column);
    return row < size.x && column < size.y;
  }

  void write(uint item, Result cursor) {
    let at = item * Result.kQuads;
    var total = Pair(staged[at], load_staged(at, Result.kQuads - 1));
    for (uint slice = 1; slice < kSlices; slice++) {
      total.first += load_staged(at, slice * kSliceQuads);
      total.second += load_staged(at, slice * kSliceQuads + Result.kQuads - 1);
    }
    cursor.write(total);
  }
}

void stage_sums(SquareSums sums[kSquaresDown * kSquaresAcross], uint pass, Seat seat) {
  barrier();
  [ForceUnroll] for (uint r = 0; r < kThreadRows; r++) {
    let first = seat.slice * kSliceQuads + (r % kPassRows * kDown + seat.down) * kRowQuads + seat.across;
    if (r / kPassRows != pass) continue;
    [ForceUnroll] for (uint j = 0; j < kSquaresAcross; j++) {
      store_staged(first, j * kAcross, sums[r / 4 * kSquaresAcross + j].rows[r % 4]);
    }
  }
  barrier();
}

// One tile of a result of `size` rows and columns, summed over the inner values from span.x up to span.y.
// That is whole stages, or ends where the sides do.
public void multiply_tile<L : ISide, R : ISide, Result : ISums>(L left, R right, Result result, uint2 size,
                                                                uint2 span, uint tile, uint thread) {
  let corner = tile_corner(size, tile);
  let seat = Seat(thread);
  SquareSums sums[kSquaresDown * kSquaresAcross];
  [ForceUnroll] for (uint i = 0; i < kSquaresDown * kSquaresAcross; i++) sums[i] = SquareSums();

  Stager<L, kTileRows> lefts[kAhead];
  Stager<R, kTileOutputs> rights[kAhead];
  await_inputs();
  [ForceUnroll] for (uint i = 0; i < kAhead; i++) {
    if (i > 0 && span.x + i * kTileInner >= span.y) continue;
    lefts[i].fetch(left, corner.x, span.x + i * kTileInner, thread);
    rights[i].fetch(right, corner.y, span.x + i * kTileInner, thread);
  }
  // Where a thread has only a few quads of the result, their loads start now too.
  typealias Outlet = TileSums<Result>;
  let seeks_early = kOutletLoads > 1 && kPassRows == kThreadRows && Outflow<Outlet>.kEach <= 2;
  Outflow<Outlet> outflow;
  if (seeks_early) outflow.seek(Outlet(result, size, corner, 0), thread);

  uint base = 0;
  [loop] for (uint first = span.x; first < span.y; first += kAhead * kTileInner) {
    [ForceUnroll] for (uint i = 0; i < kAhead; i++) {
      let start = first + i * kTileInner;
      if (i > 0 && start >= span.y) continue;
      if (kStages == 1 && start > span.x) barrier();
      lefts[i].store(left, base, thread);
      rights[i].store(right, base + kLeftQuads, thread);
      barrier();
      if (start + kAhead * kTileInner < span.y) {
        lefts[i].fetch(left, corner.x, start + kAhead * kTileInner, thread);
        rights[i].fetch(right, corner.y, start + kAhead * kTileInner, thread);
      }
      multiply_stage<L, R>(sums, base, seat);
      base = (kStages - 1) * (kLeftQuads + kRightQuads) - base;
    }
  }

  [loop] for (uint pass = 0; pass < kThreadRows / kPassRows; pass++) {
    stage_sums(sums, pass, seat);
    if (seeks_early) {
      outflow.write(Outlet(result, size, corner, 0), thread);
    } else {
      drain(Outlet(result, size, corner, pass), thread);
    }
  }
}
