// A few pasted or uploaded rows, and the requests that they would make.

import { LITERAL } from "./controls.js";
import { button, counted, el, fill, icon, notice, whileBusy } from "./dom.js";
import { Row } from "./form.js";
import { linked, messageOf } from "./hints.js";
import { RowOptions } from "./row_options.js";

const EXAMPLE = 'name,email\nAda,ada@example.com\n\nor [{"name": "Ada"}]';

export class RowsPanel {
  /** `dryRun()` gives the requests, or nothing when the form itself shows what is wrong. */
  constructor(declaration, dryRun) {
    Object.assign(this, { mostBytes: declaration.most_row_bytes, file: null, edits: 0 });
    const onEdit = () => this.forget();
    this.options = new RowOptions(declaration, onEdit);
    this.text = el("textarea", { rows: 6, placeholder: EXAMPLE, oninput: onEdit, ...LITERAL });
    const help = "CSV with a header, cells copied from a spreadsheet, JSON or JSON Lines.";
    this.pasted = new Row("Rows", this.text, help).node;
    const onchange = () => this.take(this.picker.files[0]);
    this.picker = el("input", { type: "file", hidden: true, onchange });
    this.choose = button("Choose a file…", () => this.picker.click());
    this.chosen = el("div.chosen");
    this.output = el("div.stack");
    this.about = el("p");
    this.run = button(
      "Show requests",
      () => whileBusy(this.run, () => this.show(dryRun)),
      ".primary",
    );
    const actions = el("div.actions", {}, this.run, this.choose, this.picker);
    const parts = [this.about, this.pasted, this.chosen, this.options.node, actions, this.output];
    this.node = el("div.stack", {}, parts);
  }

  /** A connection that only reads takes rows for its placeholders. */
  describe(canWrite) {
    this.run.hidden = !canWrite;
    this.options.describe(canWrite);
    fill(
      this.about,
      canWrite
        ? "See the exact requests that some rows would make. Nothing is sent."
        : "These rows fill the {{placeholders}}. Test uses the first, and a download reads each. " +
            "For one placeholder, a list such as 101, 102, 103 will do.",
    );
  }

  take(file) {
    this.file = file ?? null;
    this.picker.value = "";
    this.pasted.hidden = Boolean(file);
    const remove = () => {
      this.take(null);
      this.choose.focus();
    };
    const control = button(icon("failed"), remove, ".quiet.square", {
      "aria-label": "Remove file",
    });
    fill(this.chosen, file && [el("span", {}, file.name), control]);
    this.forget();
  }

  get given() {
    return Boolean(this.file || this.text.value.trim());
  }

  /** The bytes as they are, for the library's own readers. */
  async rows() {
    if (!this.given) return null;
    const blob = this.file ?? new Blob([this.text.value]);
    const name = this.file?.name ?? "The pasted text";
    if (blob.size > this.mostBytes) {
      throw new Error(
        `${name} is over ${this.mostBytes / 2 ** 20} MiB. A few rows are enough here.`,
      );
    }
    const dataUrl = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = () => reject(new Error(`${name} can't be read. Choose it again.`));
      reader.readAsDataURL(blob);
    });
    const options = this.options.values;
    return { name, pasted: !this.file, content: dataUrl.split(";base64,")[1] ?? "", ...options };
  }

  async show(dryRun) {
    const { edits } = this;
    const view = await dryRun().then(
      (result) => result && requestsView(result),
      (error) => notice("failed", messageOf(error)),
    );
    if (edits !== this.edits) return;
    fill(this.output, view);
    this.output.scrollIntoView({ block: "nearest" });
  }

  /** Requests that no longer match the form or the rows would mislead. */
  forget() {
    this.edits += 1;
    fill(this.output);
  }
}

function requestsView({ rows, count, requests, warnings }) {
  const summary = `${counted(rows, "row")} would go in ${counted(count, "request")}.`;
  const cut = count > requests.length && ` The first ${requests.length} are shown.`;
  const status = notice("ok", el("strong", {}, summary), " Nothing was sent.", cut);
  status.setAttribute("role", "status");
  return [status, warnings.map((parts) => notice("warning", linked(parts))), requests.map(requestView)];
}

function requestView({ method, url, headers, body }) {
  const lines = headers.map(([name, value]) => [el("span.key", {}, `${name}: `), `${value}\n`]);
  return el(
    "article.request",
    {},
    el("header", {}, el("span.method", {}, method), " ", url),
    el("pre.headers", {}, lines),
    body && el("pre", {}, body),
  );
}
