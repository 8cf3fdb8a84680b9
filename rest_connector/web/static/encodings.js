// One line of a response in each encoding that may fit. Only a reader can tell the right one.

import { button, el } from "./dom.js";

export function encodingsView(encodings, apply) {
  const card = ({ name, line }) => {
    // The letters beyond ASCII are those that tell encodings apart.
    const mark = (part, at) => (at % 2 ? el("mark", {}, part) : part);
    const parts = line.split(/([^\0-\x7f]+)/).map(mark);
    return el(
      "li",
      {},
      el("p", {}, line ? parts : el("i", {}, "Not shown, since it may hold a secret.")),
      button(`Use ${name}`, () => apply({ response_encoding: name }), ".small"),
    );
  };
  return el(
    "section.encodings",
    { "aria-label": "Encodings" },
    el("h2", {}, "Which one reads right?"),
    el("p.help", {}, "This is the same line in each encoding that may fit."),
    el("ul", {}, encodings.map(card)),
  );
}
