// One control for each kind of field. Each takes the field, the model, and `change(value)`.

import { button, el, icon } from "./dom.js";
import { MARKER } from "./model.js";

const EXAMPLES = {
  base_url: "https://api.example.com",
  resource_path: "/orders",
  secret_env: "SHOP_TOKEN",
};
const NOUNS = { headers: "header", params: "parameter", dtypes: "column type", rename: "new name" };
export const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

function box(tag, text, attributes, oninput) {
  const node = el(tag, { ...LITERAL, ...attributes, oninput: () => oninput(node.value) });
  node.value = text ?? "";
  return node;
}

/** Shows a secret's marker as an empty box. The secret is kept while the box stays empty. */
function secretBox(tag, field, model, value, attributes, change) {
  const marker = MARKER.test(value ?? "") ? value : "";
  const placeholder = marker ? model.placeholderFor(field.name, marker) : attributes.placeholder;
  const shown = marker ? "" : value;
  return box(tag, shown, { ...attributes, placeholder }, (typed) => change(typed || marker));
}

function text(field, model, change) {
  const value = model.values[field.name];
  const example = EXAMPLES[field.name];
  const inputmode = { integer: "numeric", number: "decimal" }[field.kind];
  const attributes = {
    type: "text",
    inputmode,
    placeholder: field.default ?? (example && `e.g. ${example}`),
  };
  return box("input", Array.isArray(value) ? value.join(", ") || "," : value, attributes, change);
}

function secret(field, model, change) {
  const attributes = { type: "password", autocomplete: "new-password" };
  const input = secretBox("input", field, model, model.values[field.name], attributes, change);
  input.addEventListener("paste", (event) => {
    // A one-line box would drop the line breaks of a private key.
    const pasted = event.clipboardData.getData("text").trim();
    if (!pasted.includes("\n")) return;
    event.preventDefault();
    input.value = pasted;
    change(pasted);
  });
  return input;
}

function lines(field, model, change) {
  const value = model.values[field.name];
  if (field.secret) return secretBox("textarea", field, model, value, { rows: 2 }, change);
  return box("textarea", Array.isArray(value) ? value.join("\n") : value, { rows: 2 }, change);
}

/** A body that was saved as data goes back as data, so that its meaning doesn't change. */
function body(field, model, change) {
  const value = model.values[field.name];
  if (!value?.json) return box("textarea", value, { rows: 5 }, change);
  return box("textarea", value.json, { rows: 5 }, (json) => change(json && { json }));
}

export function select(options, chosen, change) {
  const onchange = () => change(options[node.selectedIndex][0]);
  const node = el("select", { onchange });
  node.append(
    ...options.map(([value, label]) => el("option", { selected: value === chosen }, label)),
  );
  return node;
}

function choice(field, model, change) {
  return select(
    field.choices.map((one) => [one, one || "default"]),
    model.inForce(field.name),
    change,
  );
}

function flag(field, model, change) {
  const checked = model.inForce(field.name);
  if (field.default === null) {
    return select(
      [
        [null, "default"],
        [true, "true"],
        [false, "false"],
      ],
      checked,
      change,
    );
  }
  return el("input", {
    type: "checkbox",
    checked,
    onchange: (event) => change(event.target.checked),
  });
}

function pairs(field, model, change) {
  const noun = NOUNS[field.name] ?? NOUNS[field.kind];
  const entries = (model.values[field.name] ?? []).map((entry) => [...entry]);
  const report = () => change(entries.filter((entry) => entry.some(Boolean)).map((e) => [...e]));
  const rows = el("tbody");

  function addRow(entry) {
    const put = (place) => (typed) => {
      entry[place] = typed;
      report();
    };
    const named = (part) => ({
      type: "text",
      placeholder: part,
      "aria-label": `${part} of ${noun}`,
    });
    const remove = () => {
      entries.splice(entries.indexOf(entry), 1);
      row.remove();
      add.focus();
      report();
    };
    const cells = [
      box("input", entry[0], named("Name"), put(0)),
      secretBox("input", field, model, entry[1], named("Value"), put(1)),
      button(icon("failed"), remove, ".quiet.square", { "aria-label": `Remove ${noun}` }),
    ];
    const row = el(
      "tr",
      {},
      cells.map((cell) => el("td", {}, cell)),
    );
    rows.append(row);
    return cells[0];
  }

  const addEmpty = () => {
    entries.push(["", ""]);
    addRow(entries.at(-1)).focus();
  };
  const add = button([icon("plus"), `Add ${noun}`], addEmpty, ".small.add");
  entries.forEach(addRow);
  return el("div.pairs", { role: "group" }, el("table", { role: "presentation" }, rows), add);
}

const BY_KIND = {
  choice,
  flag,
  lines,
  body,
  names: lines,
  texts: lines,
  params: pairs,
  headers: pairs,
  mapping: pairs,
};

export function controlFor(field, model, change) {
  return (BY_KIND[field.kind] ?? (field.secret ? secret : text))(field, model, change);
}
