// The form, drawn from the declaration of the fields.

import { controlFor } from "./controls.js";
import { el, fill, icon, newId, notice } from "./dom.js";
import { linked } from "./hints.js";
import { MARKER, SECRET_SOURCES } from "./model.js";

const ALWAYS_OPEN = ["Endpoint", "Authentication", "OAuth 2"];
const SOURCE_LABELS = { secret: "Typed here", secret_env: "Variable", secret_file: "File" };
// The declared help of these is about how Python and the command line take them.
const TABLE_HELP = {
  query_params: "Sent with every request. A name may repeat.",
  headers: "One with an empty value isn't sent.",
  auth: "How the server authenticates you.",
};

/** A labelled control with its help, and a place for what is wrong with it. */
export class Row {
  constructor(label, control, help) {
    const [id, helpId, messageId, labelId] = [newId(), newId(), newId(), newId()];
    const isGroup = control.getAttribute("role") === "group";
    control.id = id;
    control.setAttribute("aria-describedby", `${messageId} ${helpId}`);
    if (isGroup) control.setAttribute("aria-labelledby", labelId);
    const title = isGroup
      ? el("span.label", { id: labelId }, label)
      : el("label", { for: id }, label);
    this.control = control;
    this.message = el("p.message", { id: messageId, "aria-live": "polite" });
    const parts =
      control.type === "checkbox" ? el("div.tick", {}, control, title) : [title, control];
    this.node = el("div.field", {}, parts, this.message, el("p.help", { id: helpId }, help));
  }

  /** Each is a message's parts, if there is one. */
  showProblem(problem, warning) {
    const parts = problem ?? warning ?? [];
    const text = parts.map((part) => part.text ?? part).join("");
    if (this.message.textContent !== text) fill(this.message, linked(parts));
    this.message.classList.toggle("mild", !problem);
    this.control.ariaInvalid = problem ? "true" : null;
  }

  focus() {
    this.node.closest("details")?.setAttribute("open", "");
    (this.control.querySelector("input, button") ?? this.control).focus({ preventScroll: true });
    this.node.scrollIntoView({ block: "center" });
  }
}

export class Form {
  /** `onEdit(name)` follows each keystroke, and `onLeave(name)` a finished change. */
  constructor(model, onEdit, onLeave) {
    Object.assign(this, { model, onEdit, onLeave, node: el("div.groups"), groups: new Map() });
    this.draw();
  }

  /** Draws the form again from the model. Groups stay open or folded as they were. */
  draw() {
    const { groups, fields } = this.model.declaration;
    const wasOpen = groups.filter((title) => this.groups.get(title)?.open);
    this.rows = new Map(fields.map((field) => [field.name, this.row(field)]));
    this.sources = this.sourceChoice();
    for (const title of groups) {
      const rows = fields
        .filter((field) => field.group === title)
        .map(({ name }) => [name === "secret" && this.sources, this.rows.get(name).node]);
      const content = el("div.fields", {}, rows);
      const summary = el("summary", {}, icon("fold"), el("h2", {}, title), el("span.count"));
      const group = ALWAYS_OPEN.includes(title)
        ? el("section.group", {}, el("h2", {}, title), content)
        : el("details.group", { open: wasOpen.includes(title) }, summary, content);
      this.groups.set(title, group);
    }
    fill(this.node, [...this.groups.values()]);
    this.refresh();
  }

  refresh() {
    const { model } = this;
    const given = Object.keys(model.given);
    for (const [name, row] of this.rows) row.node.hidden = !model.applies(name);
    this.sources.hidden = !model.needsSecret;
    for (const [title, group] of this.groups) {
      const names = [...this.rows.keys()].filter((name) => model.fields.get(name).group === title);
      const set = names.filter((name) => given.includes(name)).length;
      group.hidden = !names.some((name) => model.applies(name));
      const count = group.querySelector(".count");
      if (count) fill(count, set > 0 && `${set} set`);
    }
  }

  /** The row that shows a problem with `name`, if one is there to see. */
  rowFor(name) {
    const shown = SECRET_SOURCES.includes(name) ? this.model.secretSource : name;
    return this.rows.has(shown) && this.model.applies(shown) ? this.rows.get(shown) : null;
  }

  mark(problems, warnings) {
    const wrong = new Map(
      Object.entries(problems).map(([name, text]) => [this.rowFor(name), text]),
    );
    for (const [name, row] of this.rows) {
      // A problem is a sentence that starts with its field's name. Here the field has a label.
      const { label } = this.model.fields.get(name);
      const labelled = ([first, ...rest]) => {
        if (first.name) return [first.name === name ? label : first, ...rest];
        return [first.startsWith(`${name} `) ? label + first.slice(name.length) : first, ...rest];
      };
      const [problem, warning] = [wrong.get(row), warnings[name]];
      row.showProblem(problem && labelled(problem), warning && labelled(warning));
    }
  }

  /** Shows a field and focuses it, also one that the other fields have switched off. */
  reveal(name) {
    const { model } = this;
    if (!SECRET_SOURCES.includes(name)) {
      if (!model.applies(name)) model.inactive.push(name);
    } else if (model.needsSecret && name !== "secret") {
      this.sources.querySelectorAll("input")[SECRET_SOURCES.indexOf(name)].click();
    }
    this.refresh();
    // A secret has no box until there is a kind of authentication.
    (this.rowFor(name) ?? this.rowFor("auth")).focus();
  }

  /** Draws the form again, and leaves the focus in the field that has it. */
  redraw() {
    const [name] = [...this.rows].find(([, row]) => row.node.contains(document.activeElement)) ?? [];
    this.draw();
    this.rowFor(name)?.focus();
  }

  unfold(names) {
    for (const name of names) this.rowFor(name)?.node.closest("details")?.setAttribute("open", "");
  }

  row(field) {
    const { model } = this;
    const control = controlFor(field, model, (value) => {
      model.set(field.name, value);
      this.refresh();
      this.onEdit(field.name);
    });
    control.addEventListener("change", () => this.onLeave(field.name));
    if (field.name === "base_url") {
      // A pasted URL is whole, so a secret in it needn't stay in view until the box is left.
      const onInput = (event) => event.inputType === "insertFromPaste" && this.onLeave(field.name);
      control.addEventListener("input", onInput);
    }
    const isKept = field.secret && MARKER.test(model.values[field.name] ?? "");
    const usual = field.default ?? field.unset;
    const help = [
      TABLE_HELP[field.name] ?? field.help,
      usual === "required" ? " Required." : usual !== "" && ` Default:\u00a0${usual}.`,
      isKept &&
        (model.curl || model.saved?.secrets[field.name]) &&
        el("span.keep", {}, " Leave it empty to keep it."),
    ];
    return new Row(field.label, control, help);
  }

  sourceChoice() {
    const { model } = this;
    const group = newId();
    const options = SECRET_SOURCES.map((source) => {
      const onchange = () => {
        model.secretSource = source;
        this.refresh();
        this.onEdit("secret");
      };
      const checked = source === model.secretSource;
      const radio = el("input", { type: "radio", name: group, checked, onchange });
      return el("label", {}, radio, SOURCE_LABELS[source]);
    });
    const withoutKeyring = notice(
      "info",
      "This machine has no keyring, so a typed secret can be tested but not saved. ",
      "To save, choose Variable and give the name of an environment variable, ",
      "or File and give a path.",
    );
    return el(
      "fieldset.field",
      {},
      el("legend", {}, "Where the secret is"),
      el("div.segments", {}, options),
      !model.declaration.keyring && withoutKeyring,
    );
  }
}
