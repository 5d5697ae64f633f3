// The products of convolution.slang for 16-bit operands, on cooperative matrices. Gathering is what takes the
// time, so the next stage is on its way to registers while this one is multiplied. The workgroup's subgroups
// form a grid over the tile, and kThreadRows and kThreadOutputs are the share of a subgroup.
module convolution_cooperative;

__exported import convolution;
__exported import matrices;

static const uint kMatricesDown = kThreadRows / kM, kMatricesAcross = kThreadOutputs / kN;

// One thread's share of a stage of one side. A word of the tiles is two units.
struct WordStager<S : IRawSide, let kRows : uint> {
  static const uint kWordsDown = S.kAlongInner ? kRows : kRows / 8;
  static const uint kWordsAlong = S.kAlongInner ? kTileInner / 8 : kTileInner;
  static const uint kMinor = S.kThreadsAlongInner ? kWordsAlong : kWordsDown;
  static const uint kWords = kWordsDown * kWordsAlong;
  static const uint kCount = (kWords + kThreads - 1) / kThreads;
  // An odd pitch keeps neighbouring rows in different banks.
  static const uint kPitch = (S.kAlongInner ? kWordsAlong : kWordsDown) | 1;

  S.Unit units[2 * kCount];

  static bool has(uint i, uint thread) { return kWords % kThreads == 0 || i * kThreads + thread < kWords; }

  // Of the first row and inner value at a place.
  static uint word(uint2 at) { return S.kAlongInner ? at.x * kPitch + at.y / 8 : at.y * kPitch + at.x / 8; }

  static uint2 place(uint i, uint thread) {
    let at = share_of<kMinor>(i, thread);
    return (S.kThreadsAlongInner ? at : at.yx) * (S.kAlongInner ? uint2(1, 8) : uint2(8, 1));
  }

  [mutating] void fetch(S side, uint top, uint start, uint thread) {
    UNROLL for (uint i = 0; i < 2 * kCount; i++) {
      let at = place(i / 2, thread) + (S.kAlongInner ? uint2(0, 4) : uint2(4, 0)) * (i % 2);
      if (has(i / 2, thread)) units[i] = side.load(top + at.x, start, at.y);
    }
  }

  void store(S side, uint base, uint thread) {
    UNROLL for (uint i = 0; i < kCount; i++) {
      if (has(i, thread)) {
        store_word(base + word(place(i, thread)),
            uint4(side.halves(units[2 * i]), side.halves(units[2 * i + 1])));
      }
    }
  }
}

// Which thread holds which sum is the device's secret, so a subgroup passes each row of its matrices through
// shared memory.
void finish_matrices<Result : ISums>(Sums sums[kMatricesDown * kMatricesAcross], Result result, uint2 size,
                                     uint2 corner, uint thread) {
  static const uint kRowQuads = kThreadOutputs / 4;
  let strip = thread / kLanes * kM * (kRowQuads + 1);
  [loop] for (uint down = 0; down < kMatricesDown; down++) {
    barrier();
    UNROLL for (uint i = 0; i < kMatricesDown * kMatricesAcross; i++) {
      if (i / kMatricesAcross == down) {
        store_sums(sums[i], strip + i % kMatricesAcross * kN / 4, kRowQuads + 1);
      }
    }
    barrier();
    [loop] for (uint at = thread % kLanes; at < kM * kRowQuads; at += kLanes) {
      let place = corner + uint2(down * kM + at / kRowQuads, at % kRowQuads * 4);
      if (place.x >= size.x || place.y >= size.y) continue;
      var cursor = result;
      cursor.seek(place.x, place.y);
      cursor.write(Pair(asfloat(load_word(strip + at + at / kRowQuads))));
    }
  }
}

// As multiply_tile. The left side lies along the inner axis.
public void multiply_on_matrices<L : IRawSide, R : IRawSide, Result : ISums>(
    L left, R right, Result result, uint2 size, uint2 span, uint tile, uint thread) {
  typealias LeftStager = WordStager<L, kTileRows>;
  typealias RightStager = WordStager<R, kTileOutputs>;
  static const uint kSubgroupsAcross = kTileOutputs / kThreadOutputs;
  let corner = tile_corner(size, tile);
  let subgroup = thread / kLanes;
  let seat = uint2(subgroup / kSubgroupsAcross * kThreadRows, subgroup % kSubgroupsAcross * kThreadOutputs);
  Sums sums[kMatricesDown * kMatricesAcross];
  UNROLL for (uint i = 0; i < kMatricesDown * kMatricesAcross; i++) sums[i] = Sums(0);

  LeftStager next_left;
  RightStager next_right;
  await_inputs();
  next_left.fetch(left, corner.x, span.x, thread);
  next_right.fetch(right, corner.y, span.x, thread);
  [loop] for (uint start = span.x + kTileInner;; start += kTileInner) {
    next_left.store(left, 0, thread);
    next_right.store(right, kLeftQuads, thread);
    barrier();
    if (start < span.y) {
      next_left.fetch(left, corner.x, start, thread);
      next_right.fetch(right, corner.y, start, thread);
    }
    UNROLL for (uint k = 0; k < kTileInner; k += kK) {
      Right columns[kMatricesAcross];
      UNROLL for (uint j = 0; j < kMatricesAcross; j++) {
        let at = kLeftQuads + RightStager.word(uint2(seat.y, 0)) + RightStager.word(uint2(j * kN, k));
        columns[j] = R.kAlongInner ? load_right_transposed(at, RightStager.kPitch)
                                   : load_right(at, RightStager.kPitch);
      }
      UNROLL for (uint i = 0; i < kMatricesDown; i++) {
        let rows = load_left(LeftStager.word(uint2(seat.x + i * kM, k)), LeftStager.kPitch);
        UNROLL for (uint j = 0; j < kMatricesAcross; j++) {
          sums[i * kMatricesAcross + j] = multiply_add(rows, columns[j], sums[i * kMatricesAcross + j]);
        }
      }
    }
    if (start >= span.y) break;
    barrier();
  }
  finish_matrices(sums, result, size, corner + seat, thread);
}
