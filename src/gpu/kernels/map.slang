// Element-wise work: a thread for each four columns.
module map;

__exported import expr;
__exported import formats;

public void map<E : IExpr>(E expr, uint rows, uint workgroup, uint thread) {
  let quads = (expr.columns() + 3) / 4;
  let index = workgroup * kThreads + thread;
  if (index / quads < rows) evaluate_at(expr, index / quads, index % quads * 4);
}
