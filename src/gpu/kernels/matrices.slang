// A subgroup's cooperative matrices: [kM, kK] by [kK, kN] in f16, summed in f32. They are loaded from and stored to
// `tiles`, with offsets and pitches counted in its 16-byte elements.
module matrices;

import target;

using namespace linalg;

public extern static const int kM, kN, kK;
public extern static const uint kTileWords;

public groupshared uint4 tiles[kTileWords];

public typealias Left = CoopMat<half, MemoryScope.Subgroup, kM, kK, CoopMatMatrixUse.MatrixA>;
public typealias Right = CoopMat<half, MemoryScope.Subgroup, kK, kN, CoopMatMatrixUse.MatrixB>;
public typealias Sums = CoopMat<float, MemoryScope.Subgroup, kM, kN, CoopMatMatrixUse.MatrixAccumulator>;
typealias HalfSums = CoopMat<half, MemoryScope.Subgroup, kM, kN, CoopMatMatrixUse.MatrixAccumulator>;

public Left load_left(uint at, uint pitch) { return Left.Load<CoopMatMatrixLayout.RowMajor>(tiles, at, pitch); }
public Right load_right(uint at, uint pitch) { return Right.Load<CoopMatMatrixLayout.RowMajor>(tiles, at, pitch); }
public Right load_right_transposed(uint at, uint pitch) {
  return Right.Load<CoopMatMatrixLayout.ColumnMajor>(tiles, at, pitch);
}
public Sums load_sums(uint at, uint pitch) { return Sums.Load<CoopMatMatrixLayout.RowMajor>(tiles, at, pitch); }

public void store_sums(Sums sums, uint at, uint pitch) { sums.Store<CoopMatMatrixLayout.RowMajor>(tiles, at, pitch); }
public void store_as_halves(Sums sums, uint at, uint pitch) {
  HalfSums(sums).Store<CoopMatMatrixLayout.RowMajor>(tiles, at, pitch);
}

public Sums multiply_add(Left left, Right right, Sums sums) { return coopMatMulAdd<float, false>(left, right, sums); }

// Orders a subgroup's accesses to shared memory. Lavapipe runs a subgroup in step anyway, and takes any barrier for one
// of the whole workgroup, which hangs when subgroups take different branches.
public void subgroup_barrier() {
#if !SOFTWARE
  spirv_asm { OpControlBarrier Subgroup Subgroup AcquireRelease|WorkgroupMemory };
#endif
}
