// The raw response, with a button on each list that could be the records.
// It is split into tokens and never parsed, so every digit stays, and a cut-off text works too.

import { counted, el } from "./dom.js";

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?|[{}[\],:]|[^\s"{}[\],:]+/gs;
const XML_TOKEN = /<!\[CDATA\[.*?\]\]>|<!--.*?-->|<(?:[^>"']|"[^"]*"|'[^']*')*>|[^<]+|</gs;
const CLOSER = { "{": "}", "[": "]" };

const newLine = (depth) => `\n${"  ".repeat(Math.min(depth, 40))}`;

/** `choose(path)` is called with the path of the list that was clicked. */
export function responseView({ text, lists, truncated }, current, choose) {
  const pick = ({ path, length }, ...label) => {
    const attributes = {
      type: "button",
      title: `Take the records from ${path || "the whole response"}`,
      "aria-pressed": String(path === current),
      onclick: () => choose(path),
    };
    return el("button.list", attributes, label, el("small", {}, counted(length, "item")));
  };
  const unmarked = new Map(lists.map((list) => [list, patternOf(list.path)]));
  // A path may fit many places, and has its button at the first.
  const marked = (path, token) => {
    const [list] = [...unmarked].find(([, pattern]) => pattern.test(path)) ?? [];
    return unmarked.delete(list) ? pick(list, token) : token;
  };
  const layout = /^\s*[{[]/.test(text) ? json : /^\s*</.test(text) && lists.length ? xml : null;
  const parts = layout ? layout(text, marked) : [text || "The body is empty."];
  const body = el("pre.raw", { tabindex: 0, role: "group", "aria-label": "Raw response" });
  for (const part of parts) body.append(part);
  body.normalize();
  const choices = lists.map((list) => pick(list, list.path || "the whole response"));
  return [
    lists.length > 0 && el("div.lists", {}, el("span.help", {}, "Take the records from"), choices),
    body,
    truncated && el("p.help", {}, "Only the start of the response is shown."),
  ];
}

/** A `*` stands for any position in a list. */
function patternOf(path) {
  const literal = (step) => step.replace(/[\\^$*+?()[\]{}|]/g, "\\$&");
  const steps = path.split(".").map((step) => (step === "*" ? "\\d+" : literal(step)));
  return new RegExp(`^${steps.join("\\.")}$`);
}

function* json(text, marked) {
  const tokens = text.match(JSON_TOKEN);
  const open = []; // For each enclosing object its latest key, and for each array its position.
  for (const [at, token] of tokens.entries()) {
    const [before, after] = [tokens[at - 1], tokens[at + 1]];
    if (token === "{" || token === "[") {
      if (at && !open.length) yield "\n";
      yield token === "[" ? marked(open.join("."), token) : token;
      open.push(token === "[" ? 0 : "");
      if (after !== CLOSER[token]) yield newLine(open.length);
    } else if (token === "}" || token === "]") {
      open.pop();
      yield before === "{" || before === "[" ? token : newLine(open.length) + token;
    } else if (token === ",") {
      if (typeof open.at(-1) === "number") open[open.length - 1] += 1;
      yield `,${newLine(open.length)}`;
    } else if (token === ":") {
      yield ": ";
    } else if (after === ":") {
      if (open.length) open[open.length - 1] = keyOf(token);
      yield el("span.key", {}, token);
    } else {
      if (before && !"[{:,".includes(before)) yield " ";
      yield el(token.startsWith('"') ? "span.string" : "span.literal", {}, token);
    }
  }
}

function keyOf(token) {
  try {
    return String(JSON.parse(token));
  } catch {
    return token;
  }
}

function* xml(text, marked) {
  const open = [];
  let last = "start";
  for (const token of text.match(XML_TOKEN)) {
    const [, closes, name] = /^<(\/?)(?:[^\s>/:!?]+:)?([^\s>/!?]+)/.exec(token) ?? [];
    if (!token.trim()) continue;
    if (!name && !/^<(\?|!--|!DOCTYPE)/.test(token)) {
      yield token;
      last = "text";
      continue;
    }
    if (closes) open.pop();
    if (last !== "start" && (!closes || last === "closed")) yield newLine(open.length);
    const tag = el("span.key", {}, token);
    const path = [".", ...open.slice(1), name].join("/");
    const opens = name && !closes;
    yield opens && open.length ? marked(path, tag) : tag;
    last = opens && !token.endsWith("/>") ? "opened" : "closed";
    if (last === "opened") open.push(name);
  }
}
