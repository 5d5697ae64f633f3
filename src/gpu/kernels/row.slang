// Reductions of a row, and the maps around them: a team for each row.
module row;

__exported import expr;

public void row<let kTeam : uint, E : IExpr>(E expr, uint rows, uint workgroup, uint thread) {
  let index = workgroup * (kThreads / kTeam) + thread / kTeam;
  var cursor = expr;
  reduce_row<kTeam>(cursor, min(index, rows - 1), thread);
  if (index >= rows) return;
  for (uint column = thread % kTeam * 4; column < expr.columns(); column += kTeam * 4) {
    evaluate_at(cursor, index, column);
  }
}
