// From the Fourier terms of rings to spectra. A workgroup has all the latitudes of one order and field. For
// each block of degrees, a thread sums over its own pairs, and the workgroup adds those sums through shared
// memory. Requires kThreads % 32 == 0.
module legendre_analysis;

__exported import legendre;

static const uint kValues = 2 * kBlock;  // Of a block: a real and an imaginary part for each degree.
static const uint kSlices = kThreads / kValues;
static const uint kPitch = kThreads + 1;  // The padding spreads the rows over the banks.

groupshared float2 duo_factors[kSegment * kDuos];
groupshared float thread_sums[kValues * kPitch];
groupshared float slice_sums[kSegment * kSlices * kValues];

// Each thread adds up one value over a slice of kValues threads.
void add_slices(float4 sums[kDuos], uint block_in_segment, uint thread) {
  barrier();
  UNROLL for (uint d = 0; d < kDuos; d++) {
    [ForceUnroll] for (uint i = 0; i < 4; i++) thread_sums[(4 * d + i) * kPitch + thread] = sums[d][i];
  }
  barrier();
  let first = thread % kValues * kPitch + thread / kValues * kValues;
  var total = float4(0);
  UNROLL for (uint at = 0; at < kValues; at += 4) {
    [ForceUnroll] for (uint i = 0; i < 4; i++) total[i] += thread_sums[first + at + i];
  }
  slice_sums[block_in_segment * kThreads + thread] = (total.x + total.y) + (total.z + total.w);
}

void store_segment<Spectra : IOperands>(Order order, Spectra spectra, uint field, uint first_block,
                                        uint thread) {
  let degrees = min(kSegment * kBlock, order.degrees() - first_block * kBlock);
  UNROLL for (uint start = 0; start < kSegment * kBlock; start += kThreads) {
    let i = start + thread;
    if (i >= degrees) break;
    let j = first_block * kBlock + i;
    let scales = order.scales(j / 2);
    var total = float2(0);
    UNROLL for (uint slice = 0; slice < kSlices; slice++) {
      let at = i / kBlock * kThreads + slice * kValues + i % kBlock * 2;
      total += float2(slice_sums[at], slice_sums[at + 1]);
    }
    total *= j % 2 == 0 ? scales.x : scales.y;
    spectra.evaluate(field / order.batch, order.coefficient_row(field, j), 0, total.xyyy);
  }
}

public void analyse<Terms : IOperands, Spectra : IOperands>(Order order, Terms terms, Spectra spectra,
                                                            uint field, uint thread) {
  Recurrence recurrences[kPairs];
  float4 folded[kPairs];  // Weighted: north plus south for even degrees, then north minus south for odd ones.
  var joins = order.blocks();
  UNROLL for (uint p = 0; p < kPairs; p++) {
    recurrences[p] = Recurrence(order, thread * kPairs + p);
    joins = min(joins, recurrences[p].first_block);
    let pair = min(thread * kPairs + p, order.pairs - 1);
    let rings = terms.evaluate(field / order.batch, order.terms_row(field, pair), 0, float4(0));
    folded[p] = float4(rings.xy + rings.zw, (rings.xy - rings.zw) * order.cosine(pair)) * order.weight(pair);
  }

  for (uint first = 0; first < order.blocks(); first += kSegment) {
    let blocks = min(kSegment, order.blocks() - first);
    UNROLL for (uint start = 0; start < kSegment * kDuos; start += kThreads) {
      let i = start + thread;
      if (i < blocks * kDuos) duo_factors[i] = order.factors(first * kDuos + i);
    }
    barrier();
    for (uint b = 0; b < blocks; b++) {
      float4 sums[kDuos] = {};
      if (first + b >= joins) {
        UNROLL for (uint p = 0; p < kPairs; p++) recurrences[p].enter(first + b);
        UNROLL for (uint d = 0; d < kDuos; d++) {
          UNROLL for (uint p = 0; p < kPairs; p++)
            sums[d] = fma(recurrences[p].next(duo_factors[b * kDuos + d]).xxyy, folded[p], sums[d]);
        }
      }
      add_slices(sums, b, thread);
    }
    barrier();
    store_segment(order, spectra, field, first, thread);
  }
}
