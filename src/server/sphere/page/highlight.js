import { element } from "./dom.js";

const KINDS = {
  comment: /(?:%|\.\.\.).*/u,
  // After a value, a quote transposes.
  string: /(?<![\w)\].'])'[^']*'|"[^"]*"/u,
  keyword: /\b(?:function|end|for|while|if|elseif|else|switch|case|otherwise|return|break|continue)\b/u,
  transform: /\b(?:synth|analys|dphi[cg]?|dthetac?)\b/u,
  number: /(?:\b\d+(?:\.(?![*/^.])\d*)?|\B\.\d+)(?:[eEdD][+-]?\d+)?/u,
};
const TOKEN = new RegExp(Object.entries(KINDS).map(([kind, { source }]) => `(?<${kind}>${source})`).join("|"), "gu");

// The class of each UTF-16 unit of a line.
function classify(line, inBlockComment) {
  const classes = Array(line.length).fill(inBlockComment ? "comment" : "");
  for (const token of inBlockComment ? [] : line.matchAll(TOKEN)) {
    const kind = Object.keys(KINDS).find((name) => token.groups[name] !== undefined);
    classes.fill(kind, token.index, token.index + token[0].length);
  }
  return classes;
}

// The units that a mistake covers. Its column and length count characters.
function unitsOf(line, { column, length }) {
  const characters = Array.from(line);
  return [column - 1, column - 1 + Math.max(length, 1)].map((count) => characters.slice(0, count).join("").length);
}

function renderLine(text, inBlockComment, mistake) {
  // What is missing at a line's end is marked on blanks after it.
  const line = mistake ? `${text}\u00a0` : text;
  const classes = classify(line, inBlockComment);
  if (mistake) {
    const [start, end] = unitsOf(line, mistake);
    for (let i = Math.min(start, line.length - 1); i < end; ++i) classes[i] += " mistake";
  }
  const node = element("div", { className: mistake ? "line wrong" : "line" });
  for (let start = 0, end = 1; start < line.length; ++end) {
    if (classes[end] === classes[start]) continue;
    node.append(element("span", { className: classes[start] }, line.slice(start, end)));
    start = end;
  }
  return node;
}

// An element for each line. `mistake` is { line, column, length }, counted from 1, or null.
export function highlight(text, mistake) {
  const lines = text.split("\n");
  const wrongLine = mistake && Math.min(mistake.line, lines.length);
  const fragment = document.createDocumentFragment();
  let depth = 0;
  lines.forEach((line, i) => {
    if (line.trim() === "%{") ++depth;
    fragment.append(renderLine(line, depth > 0, i + 1 === wrongLine ? mistake : null));
    if (line.trim() === "%}" && depth > 0) --depth;
  });
  return fragment;
}
