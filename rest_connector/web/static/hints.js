// Messages that name settings. Only a part that the program marked becomes a link.

import { el } from "./dom.js";

// Only the Pipeline tab has controls for these.
const TABLE_KEYS = ["primary_key", "incremental_field", "incremental_param"];

let current = null;

/** The editor whose fields the links lead to. */
export function linkHintsTo(editor) {
  current = editor;
}

export function labelOf(name) {
  return current?.model.fields.get(name)?.label ?? name;
}

/**
 * Each part is text, or a setting with its `name`, its `text`, and whether it is `of_rows`.
 * `nearby` has, by name, the rows of a dialog's own settings.
 */
export function linked(parts, nearby = {}) {
  return parts.map((part) => (typeof part === "string" ? part : link(part, nearby[part.name])));
}

export function messageOf(error) {
  return error.parts ? linked(error.parts) : error.message;
}

function link(part, row) {
  if (!current || (!row && TABLE_KEYS.includes(part.name))) return part.text;
  const editor = current;
  const onclick = (event) => {
    event.preventDefault();
    if (row) return row.focus();
    event.currentTarget.closest("dialog")?.close();
    reveal(editor, part);
  };
  return el("a.setting", { href: `#${part.name}`, onclick }, part.text);
}

function reveal({ model, form, results, rows, readOptions }, { name, of_rows: ofRows }) {
  const isRows = name === "rows" || name === "for_each";
  if (isRows || (ofRows && rows.options.model.fields.has(name)) || name === "sheet") {
    if (!model.takesRows) return form.reveal("resource_path");
    results.tabs.select("Rows");
    if (isRows) (rows.file ? rows.choose : rows.text).focus();
    else rows.options.reveal(name);
  } else if (model.fields.has(name)) form.reveal(name);
  else if (model.mayRead) readOptions.reveal(name);
  else form.reveal("method");
}
