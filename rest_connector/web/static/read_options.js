// The arguments of a read, which Test, Download and Copy as code use.

import { controlFor } from "./controls.js";
import { el, fill, icon } from "./dom.js";
import { Row } from "./form.js";
import { Model } from "./model.js";

export class ReadOptions {
  constructor(declaration, onEdit) {
    this.model = new Model({ fields: declaration.arguments });
    this.onEdit = onEdit;
    this.count = el("span.count");
    this.content = el("div.fields");
    const summary = el("summary", {}, icon("fold"), el("h2", {}, "Columns and windows"), this.count);
    this.node = el("details.group", { ontoggle: () => this.draw() }, summary, this.content);
  }

  draw() {
    if (this.content.hasChildNodes()) return;
    const help = el("p.help", {}, "These are arguments of one read, and aren't saved.");
    const rows = [...this.model.fields.values()].map((field) => this.row(field));
    fill(this.content, help, rows);
  }

  row(field) {
    const control = controlFor(field, this.model, (value) => {
      this.model.set(field.name, value);
      const set = Object.keys(this.values).length;
      fill(this.count, set > 0 && `${set} set`);
      this.onEdit();
    });
    return new Row(field.label, control, field.help).node;
  }

  get values() {
    return this.model.given;
  }
}
