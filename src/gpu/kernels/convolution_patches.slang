// Small filters that slide with a stride and a dilation of 1. A thread sums a patch of pixels for a pair of
// channels, so each value that it reads from shared memory serves every tap of both. That leaves little but
// multiplications, in runs that share an operand.
//
// A workgroup takes a box of patches in one image, for kPairs pairs of channels. It stages kStageChannels
// channels of the source at a time, which its slices share out.
module convolution_patches;

__exported import convolution;

public extern static const uint kPatchRows, kPatchColumns, kPatchesDown, kPatchesAcross;
public extern static const uint kPairs, kStageChannels;
// The pixels in a line of the box that leave it. Each quad of those is a quad of the image.
public extern static const uint kLine;
public extern static const bool kFlipped;  // The taps run backwards, as in an input gradient.
public extern static const uint kSharedWords;

static const uint kPatches = kPatchesDown * kPatchesAcross;
static const uint kPatchSlices = kThreads / (kPatches * kPairs);
static const uint kBoxRows = kPatchesDown * kPatchRows, kBoxColumns = kPatchesAcross * kPatchColumns;

// A staged channel is each patch's own copy of its pixels and their halo, and then each pair's filters, tap
// by tap. Every row starts a quad, so that compilers read quads. generator/calls/patches.cpp has the same
// sizes.
static const uint kHaloRows = kPatchRows + kTapsDown - 1, kHaloColumns = kPatchColumns + kTapsAcross - 1;
static const uint kLineWords = (kHaloColumns + 3) / 4 * 4, kHaloWords = kHaloRows * kLineWords;
static const uint kTapRowWords = (2 * kTapsAcross + 3) / 4 * 4, kPairWords = kTapsDown * kTapRowWords | 4;
static const uint kChannelWords = kPatches * kHaloWords + kPairs * kPairWords;
static const uint kPixelLoads = (kPatches * kHaloWords + kThreads - 1) / kThreads;
static const uint kFilterLoads = (2 * kPairs * kStageChannels + kThreads - 1) / kThreads;

groupshared float words[kSharedWords];

float word(uint base, uint offset) { return words[int(base) + int(offset)]; }
void set_word(uint base, uint offset, float value) { words[int(base) + int(offset)] = value; }

// Where a workgroup's box lies.
public struct Box {
  public uint image, first_channel;
  public uint2 corner;
}

uint2 patch_corner(uint patch) {
  return uint2(patch / kPatchesAcross * kPatchRows, patch % kPatchesAcross * kPatchColumns);
}

// One thread's share of a stage: the same few pixels of each channel, and some whole filters.
struct PatchStager<T : IElement> {
  uint pixels[kPixelLoads * kStageChannels];
  uint taps[kFilterLoads * kTaps];

  // The result's and the source's channel in the stage. Neighbouring threads take neighbours in memory.
  static uint2 filter_of(uint i, uint thread) {
    return kFlipped ? share_of<2 * kPairs>(i, thread).yx : share_of<kStageChannels>(i, thread);
  }
  static bool is_staged(uint2 filter) { return filter.x < 2 * kPairs && filter.y < kStageChannels; }

  [mutating] void fetch(FilterSide<T> filters, Windows<T> windows, Box box, uint start, uint thread) {
    let source = windows.source;
    let whole = source.channels % kStageChannels == 0;
    UNROLL for (uint i = 0; i < kPixelLoads; i++) {
      let at = share_of<kHaloWords>(i, thread);
      let position = box.corner + patch_corner(at.x) + uint2(at.y / kLineWords, at.y % kLineWords);
      uint pixel;
      let inside = and(windows.reaches(position, kFlipped ? kTaps - 1 : 0, pixel),
                       at.x < kPatches && at.y % kLineWords < kHaloColumns);
      let first = windows.elements.from(source.row(box.image, start) * source.pixels + pixel);
      UNROLL for (uint c = 0; c < kStageChannels; c++) {
        uint bits = 0;
        if (inside && (whole || start + c < source.channels)) bits = first.one(c * source.pixels);
        pixels[i * kStageChannels + c] = bits;
      }
    }
    UNROLL for (uint i = 0; i < kFilterLoads; i++) {
      let filter = filter_of(i, thread);
      let inside = is_staged(filter) && (whole || start + filter.y < source.channels);
      let first = filters.elements.from(filters.element(box.first_channel + filter.x, start + filter.y, 0));
      UNROLL for (uint tap = 0; tap < kTaps; tap++) {
        uint bits = 0;
        if (inside) bits = first.one(kFlipped ? kTaps - 1 - tap : tap);
        taps[i * kTaps + tap] = bits;
      }
    }
  }

  void store(uint thread) {
    UNROLL for (uint i = 0; i < kPixelLoads; i++) {
      if (i * kThreads + thread >= kPatches * kHaloWords) continue;
      UNROLL for (uint c = 0; c < kStageChannels; c++) {
        set_word(thread, c * kChannelWords + i * kThreads, Raw<T>.widen_one(pixels[i * kStageChannels + c]));
      }
    }
    UNROLL for (uint i = 0; i < kFilterLoads; i++) {
      let filter = filter_of(i, thread);
      if (!is_staged(filter)) continue;
      let first = filter.y * kChannelWords + kPatches * kHaloWords + filter.x / 2 * kPairWords + filter.x % 2;
      UNROLL for (uint tap = 0; tap < kTaps; tap++) {
        set_word(first, tap / kTapsAcross * kTapRowWords + tap % kTapsAcross * 2,
                 Raw<T>.widen_one(taps[i * kTaps + tap]));
      }
    }
  }
}

// Adds one row of taps of one staged channel. Its pixels and its weights start at these words.
void slide_patch(inout float2 sums[kPatchRows * kPatchColumns], uint halo, uint filters) {
  float2 weights[kTapsAcross];
  UNROLL for (uint s = 0; s < kTapsAcross; s++) {
    weights[s] = float2(word(filters, 2 * s), word(filters, 2 * s + 1));
  }
  UNROLL for (uint row = 0; row < kPatchRows; row++) {
    float line[kHaloColumns];
    UNROLL for (uint j = 0; j < kHaloColumns; j++) line[j] = word(halo, row * kLineWords + j);
    UNROLL for (uint s = 0; s < kTapsAcross; s++) {
      UNROLL for (uint j = 0; j < kPatchColumns; j++) {
        sums[row * kPatchColumns + j] += line[j + s] * weights[s];
      }
    }
  }
}

// The box's sums for one channel of each pair, once they lie in shared memory.
struct BoxSums<After : IExpr> : IOutlet {
  static const uint kBoxQuads = (kBoxRows * kLine + 3) / 4;
  static const uint kPitch = kBoxQuads * 4 + 1;
  static const uint kItems = kPairs * kBoxQuads;
  typealias Cursor = After;
  IntoPlanes<After> result;
  Box box;
  uint width, parity;

  bool seek(uint item, out After cursor) {
    let channel = box.first_channel + item / kBoxQuads * 2 + parity;
    let at = box.corner + uint2(item % kBoxQuads * 4 / kLine, item % kBoxQuads * 4 % kLine);
    let pixel = at.x * width + at.y;
    let inside = channel < result.planes.channels && at.y < width && pixel < result.planes.pixels;
    cursor = result.after;
    if (inside) cursor.seek(result.planes.row(box.image, channel), pixel);
    return inside;
  }

  void write(uint item, After cursor) {
    let first = item * 4 + item / kBoxQuads;
    cursor.evaluate(Pair(float4(word(first, 0), word(first, 1), word(first, 2), word(first, 3))));
  }
}

public void slide_patches<T : IElement, After : IExpr>(FilterSide<T> filters, Windows<T> windows,
                                                       IntoPlanes<After> result, Box box, uint thread) {
  let pair = thread % kPairs;
  let patch = thread / kPairs % kPatches;
  let slice = thread / (kPairs * kPatches);
  float2 sums[kPatchRows * kPatchColumns];
  UNROLL for (uint i = 0; i < kPatchRows * kPatchColumns; i++) sums[i] = 0;

  PatchStager<T> next;
  await_inputs();
  next.fetch(filters, windows, box, 0, thread);
  [loop] for (uint start = 0; start < windows.source.channels; start += kStageChannels) {
    next.store(thread);
    barrier();
    if (start + kStageChannels < windows.source.channels) {
      next.fetch(filters, windows, box, start + kStageChannels, thread);
    }
    [loop] for (uint i = 0; i < kStageChannels / kPatchSlices; i++) {
      let channel = (i * kPatchSlices + slice) * kChannelWords;
      [loop] for (uint r = 0; r < kTapsDown; r++) {
        slide_patch(sums, channel + patch * kHaloWords + r * kLineWords,
                    channel + kPatches * kHaloWords + pair * kPairWords + r * kTapRowWords);
      }
    }
    barrier();
  }

  let corner = patch_corner(patch);
  let first = pair * BoxSums<After>.kPitch + corner.x * kLine + corner.y;
  [loop] for (uint parity = 0; parity < 2; parity++) {
    [loop] for (uint turn = 0; turn < kPatchSlices; turn++) {
      if (turn == slice) {
        UNROLL for (uint i = 0; i < kPatchRows * kPatchColumns; i++) {
          if (kLine < kBoxColumns && corner.y + i % kPatchColumns >= kLine) continue;
          let offset = i / kPatchColumns * kLine + i % kPatchColumns;
          var total = parity == 0 ? sums[i].x : sums[i].y;
          if (turn > 0) total += word(first, offset);
          set_word(first, offset, total);
        }
      }
      barrier();
    }
    drain(BoxSums<After>(result, box, windows.across.positions, parity), thread);
    barrier();
  }
}
