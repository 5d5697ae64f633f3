// Where the sums of the products in tile_product.slang go.
module product_results;

__exported import expr;

// The quads of the result for which a thread has loads in flight.
public extern static const uint kOutletLoads = 1;

// Where the sums of a product go. It takes kQuads neighbouring quads of a row at once, one or two.
public interface ISums {
  static const uint kQuads;
  [mutating] void seek(uint row, uint column);  // Starts any loads.
  void write(Pair sums);
}

// An expression that takes the sums of rows from `first_row`. The product's columns zip kMatrices matrices.
public struct IntoRows<After : IExpr, let kMatrices : uint> : ISums {
  public static const uint kQuads = kMatrices;
  public After after;
  public uint first_row;

  [mutating] public void seek(uint row, uint column) { after.seek(first_row + row, column / kMatrices); }
  public void write(Pair sums) { after.evaluate(sums); }
}

// Sums in shared memory, on their way to a result.
public interface IOutlet {
  static const uint kItems;
  associatedtype Cursor;
  bool seek(uint item, out Cursor cursor);  // Starts any loads, if the item lies in the result.
  void write(uint item, Cursor cursor);
}

// A few of a thread's items. Their loads start together, since they could not pass each other's stores.
public struct Outflow<O : IOutlet> {
  public static const uint kEach = (O.kItems + kThreads - 1) / kThreads;
  static const uint kCount = kEach < kOutletLoads ? kEach : kOutletLoads;
  O.Cursor cursors[kCount];
  bool inside[kCount];

  [mutating] public void seek(O outlet, uint first) {
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      inside[i] = false;
      if (first + i * kThreads < O.kItems) inside[i] = outlet.seek(first + i * kThreads, cursors[i]);
    }
  }

  public void write(O outlet, uint first) {
    [ForceUnroll] for (uint i = 0; i < kCount; i++) {
      if (inside[i]) outlet.write(first + i * kThreads, cursors[i]);
    }
  }
}

// The result's expression appears only a few times, however many items there are.
public void drain<O : IOutlet>(O outlet, uint thread) {
  [loop] for (uint first = thread; first < O.kItems; first += Outflow<O>.kCount * kThreads) {
    Outflow<O> outflow;
    outflow.seek(outlet, first);
    outflow.write(outlet, first);
  }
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

groupshared float4 team_parts[kThreads];

// Adds the parts in a fixed order, with kTeam threads for each quad. Neighbouring threads read neighbours.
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
        if (index < parts) {
          terms[i] = asfloat(part.address.load128((part.first + index * quads + at + q) * 16));
        }
      }
      totals[q] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
    }
    if (kTeam == 1) continue;
    if (q > 0) barrier();
    team_parts[thread] = totals[q];
    barrier();
    for (uint i = 1; writes && i < kTeam; i++) totals[q] += team_parts[thread + i * kWidth];
  }
  if (writes) cursor.write(Pair(totals[0], totals[Result.kQuads - 1]));
}
