// The first rows of a test. A column's head has a tick that keeps it, and its type.

import { select } from "./controls.js";
import { button, counted, el, section } from "./dom.js";

const NUMERIC = ["integer", "float", "decimal"];

/** `choices` is a `Columns`. */
export function previewView({ columns, rows, types }, choices) {
  const absent = absentView(columns, choices);
  if (!columns.length) return absent;
  const align = (place) => (NUMERIC.includes(columns[place].type) ? ".number" : "");
  const cell = (text, place) =>
    el(`td${align(place)}`, {}, text === null ? el("i", {}, "null") : el("div", {}, text));
  const body = rows.map((row) => el("tr", {}, row.map(cell)));
  const heads = columns.map((column, place) => {
    const dim = (kept) => body.forEach((row) => row.cells[place].classList.toggle("out", !kept));
    const attributes = { scope: "col", "aria-label": `${column.name} ${column.type}` };
    return el(`th${align(place)}`, attributes, headParts(column, types, choices, dim));
  });
  const table = el("table", {}, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, body));
  const facts = `${counted(rows.length, "row")} shown · ${counted(columns.length, "column")}`;
  const attributes = { tabindex: 0, role: "group", "aria-label": "First rows" };
  return section("Preview", facts, absent, el("div.preview", attributes, table));
}

/** `own` is the name before any renaming. It is null where the name is masked. */
function headParts({ name, own, type }, types, choices, dim) {
  if (own === null) return [name, el("small", {}, type)];
  const given = choices.types.get(own) ?? null;
  const names = [...new Set([...types, given ?? types[0]])];
  const options = [[null, given ? "auto" : `${type} (auto)`], ...names.map((one) => [one, one])];
  const chooser = select(options, given, (chosen) => choices.setType(own, chosen));
  chooser.ariaLabel = `Type of ${name}`;
  chooser.classList.toggle("given", given !== null);
  const keep = (kept) => {
    dim(kept);
    choices.keep(own, kept, true);
  };
  return [tick(name, true, keep), chooser];
}

function tick(name, checked, change) {
  const onchange = (event) => change(event.target.checked);
  const box = el("input", { type: "checkbox", checked, onchange, "aria-label": `Keep ${name}` });
  return el("label.keep-column", {}, box, el("span", {}, name));
}

/** Choices about columns that the preview lacks, so that they can be taken back. */
function absentView(columns, choices) {
  const left = choices.excluded.map((name) =>
    tick(name, false, (kept) => choices.keep(name, kept, false)),
  );
  // A type that doesn't fit the values leaves no preview.
  const typed = [...(columns.length ? [] : choices.types)].map(([name, type]) =>
    button(`Undo ${name} as ${type}`, () => choices.setType(name, null), ".small"),
  );
  const parts = [left.length > 0 && el("span.help", {}, "Left out"), left, typed];
  return left.length + typed.length > 0 && el("div.absent", {}, parts);
}
