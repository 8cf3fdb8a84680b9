// How the rows are read: the flags of `rest-connector write` about its file.

import { controlFor } from "./controls.js";
import { el, fill, icon } from "./dom.js";
import { Row } from "./form.js";
import { Model } from "./model.js";

const FILE_OPTIONS = [
  { name: "sheet", label: "Sheet", kind: "text", help: "For a workbook that has several." },
  { name: "dtypes", label: "Column types", kind: "mapping", help: "Such as zip and string." },
].map((field) => ({ ...field, default: null, when: {} }));

// Rows that fill placeholders keep their text.
const ABOUT_TYPES = ["dtypes", "infer_types", "decimal"];

const aboutFile = (help) =>
  help.replaceAll("response", "file").replace("Content-Type", "its extension");

export class RowOptions {
  constructor({ fields, row_fields: names }, onEdit) {
    const declared = fields
      .filter(({ name }) => names.includes(name))
      .map((field) => ({ ...field, help: aboutFile(field.help) }));
    this.model = new Model({ fields: [...FILE_OPTIONS, ...declared] });
    Object.assign(this, { onEdit, unused: [] });
    this.count = el("span.count");
    this.content = el("div.fields");
    const summary = el("summary", {}, icon("fold"), "How the rows are read", this.count);
    const ontoggle = () => this.draw();
    this.node = el("details.group.row-options", { ontoggle }, summary, this.content);
  }

  draw() {
    if (this.rows) return;
    const help = el("p.help", {}, "These are about the rows above, and aren't saved.");
    this.rows = new Map([...this.model.fields].map(([name, field]) => [name, this.row(field)]));
    fill(this.content, help, [...this.rows.values()].map((row) => row.node));
    this.refresh();
  }

  row(field) {
    const control = controlFor(field, this.model, (value) => {
      this.model.set(field.name, value);
      this.refresh();
      this.onEdit();
    });
    return new Row(field.label, control, field.help);
  }

  reveal(name) {
    this.draw();
    if (!this.model.applies(name)) this.model.inactive.push(name);
    this.refresh();
    this.rows.get(name).focus();
  }

  describe(canWrite) {
    this.unused = canWrite ? [] : ABOUT_TYPES;
    if (this.rows) this.refresh();
  }

  get given() {
    const given = Object.entries(this.model.given);
    return Object.fromEntries(given.filter(([name]) => !this.unused.includes(name)));
  }

  refresh() {
    for (const [name, row] of this.rows) {
      row.node.hidden = !this.model.applies(name) || this.unused.includes(name);
    }
    const set = Object.keys(this.given).length;
    fill(this.count, set > 0 && `${set} set`);
  }

  get values() {
    const { sheet, dtypes, ...parsing } = this.given;
    return { sheet, dtypes, parsing };
  }
}
