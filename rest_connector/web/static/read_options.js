// The arguments of a read, which Test, Download and Copy as code use.

import { controlFor } from "./controls.js";
import { el, fill, icon } from "./dom.js";
import { Row } from "./form.js";
import { Model } from "./model.js";

const ABOUT_WINDOWS = " To read in windows, put {{mark}} in the path, a parameter or the body.";

export class ReadOptions {
  /** `connection` is the model of the form. */
  constructor(connection, onEdit) {
    this.model = new Model({ fields: connection.declaration.arguments });
    Object.assign(this, { connection, onEdit, rows: new Map() });
    this.count = el("span.count");
    this.content = el("div.fields");
    this.aboutWindows = el("span", {}, ABOUT_WINDOWS);
    const summary = el("summary", {}, icon("fold"), el("h2", {}, "Columns and windows"), this.count);
    const ontoggle = () => this.rows.size || this.draw();
    this.node = el("details.group", { ontoggle }, summary, this.content);
  }

  draw() {
    const about = "These are arguments of one read, and aren't saved.";
    const fields = [...this.model.fields.values()];
    this.rows = new Map(fields.map((field) => [field.name, this.row(field)]));
    const nodes = [...this.rows.values()].map((row) => row.node);
    fill(this.content, el("p.help", {}, about, this.aboutWindows), nodes);
    this.refresh();
  }

  row(field) {
    const control = controlFor(field, this.model, (value) => {
      this.model.set(field.name, value);
      this.onEdit();
    });
    return new Row(field.label, control, field.help);
  }

  /** For a change that is made elsewhere on the page. */
  set(name, value) {
    this.model.set(name, value);
    if (this.rows.size) this.draw();
    this.onEdit();
  }

  /** An argument that fills placeholders applies only where the request has one of them. */
  applies(name) {
    const { fills } = this.model.fields.get(name);
    const used = this.connection.placeholders.map((text) => text.split(":")[0]);
    return !fills.length || fills.some((placeholder) => used.includes(placeholder));
  }

  reveal(name) {
    if (!this.rows.size) this.draw();
    const row = this.rows.get(name);
    row.node.hidden = false;
    row.focus();
  }

  refresh() {
    for (const [name, row] of this.rows) row.node.hidden = !this.applies(name);
    this.aboutWindows.hidden = this.applies("window");
    const set = Object.keys(this.values).length;
    fill(this.count, set > 0 && `${set} set`);
    this.node.hidden = !this.connection.mayRead;
  }

  get values() {
    const given = Object.entries(this.model.given);
    return Object.fromEntries(given.filter(([name]) => this.applies(name)));
  }
}
