// One connection's screen: joins the form, the results and the actions.

import { call, onQuestion } from "./api.js";
import { ConsentButton } from "./consent.js";
import { showCode } from "./code.js";
import { askCurl, askName, confirmDanger } from "./dialogs.js";
import { button, el, fill, icon, notice, toast, whileBusy } from "./dom.js";
import { askDownload } from "./download.js";
import { Form } from "./form.js";
import { splitFullUrl } from "./full_url.js";
import { linked, linkHintsTo, messageOf } from "./hints.js";
import { askDelete, askDuplicate, askRename, removedNotice, wasRemoved } from "./manage.js";
import { Model, SECRET_SOURCES } from "./model.js";
import { answer } from "./questions.js";
import { ReadOptions } from "./read_options.js";
import { Results } from "./results.js";
import { RowsPanel } from "./rows.js";
import { TestRun } from "./test_run.js";

export class Editor {
  /** `page` has `saved(editor)`, `open(name)` and `mayLeave()`. */
  constructor(declaration, saved, page) {
    this.page = page;
    linkHintsTo(this);
    this.model = new Model(declaration, saved);
    Object.assign(this, { touched: new Set(), problems: {}, warnings: {} });
    const edited = (name) => this.edited(name);
    this.form = new Form(this.model, edited, (name) => this.check(name));
    const dryRun = () => this.dryRun();
    this.rows = new RowsPanel(declaration, dryRun);
    this.results = new Results(this.model, this.rows);
    const showError = (error) => this.showError(error);
    this.consent = new ConsentButton(this.model, () => this.send("consent"), showError);
    onQuestion((refusal, body) => answer(refusal, body, (fields) => this.answered(fields)));
    this.banner = el("div.banner");
    this.removal = el("div.banner");
    const curl = button("Paste a curl line", () => this.pasteCurl(), ".small.curl");
    this.readOptions = new ReadOptions(this.model, edited);
    this.results.chooseColumnsIn(this.readOptions, () => this.testButton.click());
    const sheet = el("div.sheet", {}, curl, this.form.node, this.readOptions.node);
    this.settings = el("div.settings", {}, this.removal, this.banner, sheet);
    const panes = el("div.panes", {}, this.settings, this.results.node);
    this.node = el("div.editor", {}, this.header(), panes);
    this.edited();
    if (saved) this.check();
  }

  header() {
    const action = (label, work, style, attributes) => {
      const run = () => whileBusy(control, () => work().catch((error) => this.showError(error)));
      const control = button(label, run, style, attributes);
      return control;
    };
    const key = (letter) => ({ title: `Ctrl+${letter}`, "aria-keyshortcuts": `Control+${letter}` });
    this.title = el("h1");
    this.status = el("span.status");
    this.saveButton = action("Save", () => this.save(), "", key("S"));
    this.testButton = button("Test", () => this.test(), ".primary", key("Enter"));
    this.downloadButton = action("Download", () => this.download(), ".quiet");
    const ifSaved = (ask) => async () => {
      if (await this.isSaved()) ask(this.model.name);
    };
    this.whenSaved = Object.entries({
      Rename: (name) => askRename(name, (saved) => this.renamed(saved)),
      Duplicate: (name) => askDuplicate(name, this.page),
      Delete: (name) => askDelete(name, this.page),
    }).map(([label, ask]) => action(label, ifSaved(ask), ".quiet"));
    const code = action("Copy as code", () => this.copy(), ".quiet");
    const back = el("a.button.quiet.square.back", { href: "#/", "aria-label": "All connections" });
    back.append(icon("back"));
    return el(
      "header.bar",
      {},
      el("div.title", {}, back, this.title, this.status),
      el("div.more", {}, this.downloadButton, code, this.whenSaved),
      el("div.actions", {}, this.saveButton, this.testButton),
    );
  }

  edited(name) {
    const { model } = this;
    if (name) delete this.problems[SECRET_SOURCES.includes(name) ? "secret" : name];
    delete this.problems[name];
    this.form.mark(this.problems, this.warnings);
    model.arguments = this.readOptions.values;
    this.readOptions.refresh();
    this.rows.forget();
    this.consent.refresh(this.form);
    this.results.refresh();
    fill(this.title, model.name || "New connection");
    document.title = `${this.title.textContent} · rest-connector`;
    fill(this.status, model.dirty ? "Unsaved changes" : model.saved && "Saved");
    this.status.classList.toggle("dirty", model.dirty);
    this.status.title = model.saved?.file ?? "";
    for (const control of this.whenSaved) control.hidden = !model.saved;
    this.downloadButton.hidden = !model.mayRead;
  }

  /** While the form is being filled, only the fields that were touched show their problems. */
  async check(touched) {
    const { model } = this;
    this.touched.add(touched);
    if (touched === "base_url") await this.splitUrl();
    const asked = model.snapshot();
    const found = await call("POST", "check", model.form).catch((error) => error);
    // An action's own response knows more, such as that a stored secret is for another server.
    if (asked !== model.snapshot() || asked === this.rejectedAs) return;
    const problems = Object.entries(found.problems ?? {});
    this.problems = Object.fromEntries(problems.filter(([name]) => this.touched.has(name)));
    this.warnings = found.warnings ?? {};
    this.form.mark(this.problems, this.warnings);
  }

  async splitUrl() {
    const names = await splitFullUrl(this.model);
    if (!names.length) return;
    this.form.redraw();
    this.edited("base_url");
    toast(`Split the URL into ${names.map((name) => this.model.fields.get(name).label).join(", ")}.`);
  }

  /** Puts an error's problems beside their fields. Gives whether each one has a place there. */
  showProblems({ problems = {} }) {
    const names = Object.keys(problems);
    this.problems = { ...problems };
    this.rejectedAs = names.length ? this.model.snapshot() : null;
    for (const name of names) this.touched.add(name);
    this.form.mark(this.problems, this.warnings);
    this.form.unfold(names);
    const first = [...this.model.fields.keys()].find((n) => n in problems && this.form.rowFor(n));
    if (first) this.form.rowFor(first).focus();
    return names.length > 0 && names.every((name) => this.form.rowFor(name));
  }

  showError(error) {
    if (!this.showProblems(error)) this.announce(notice("failed", messageOf(error)));
  }

  announce(...notices) {
    fill(this.banner, notices);
    this.banner.scrollIntoView({ block: "nearest" });
  }

  /** Calls with the form as it stands. A response means that nothing is wrong with it. */
  async send(path, more = {}, isWanted = () => true) {
    await this.splitUrl();
    await this.isSaved();
    if (!isWanted()) return null;
    const result = await call("POST", path, { ...this.model.form, ...more });
    if (!isWanted()) return null;
    fill(this.banner);
    this.showProblems({});
    return result;
  }

  /** Rows also tell that a POST is for writing, so every action gets them. */
  async withRows() {
    return { rows: this.model.takesRows ? await this.rows.rows() : null };
  }

  /** Takes the place of a test that is running. */
  async test() {
    const { results } = this;
    const apply = (fields) => this.apply(fields);
    this.testRun?.cancel();
    const run = (this.testRun = new TestRun());
    results.showWaiting(() => {
      run.cancel();
      results.showCancelled();
    });
    try {
      await this.splitUrl();
      const rows = await this.withRows();
      this.sentAs = results.state;
      const report = await this.send(`test?key=${run.key}`, rows, () => !run.isOver);
      if (report) results.showReport(report, this.sentAs, apply);
    } catch (error) {
      if (run.isOver) return;
      if (this.showProblems(error)) results.showInvalid();
      else if (error.status === 428) results.clear();
      else results.showFailure(messageOf(error));
    } finally {
      run.end();
    }
  }

  /** An answer changes the form and the call that asked for it alike. */
  answered(fields) {
    for (const [name, value] of Object.entries(fields)) this.model.set(name, value);
    this.form.draw();
    this.edited();
    this.sentAs = this.results.state;
  }

  apply(fields) {
    for (const [name, value] of Object.entries(fields)) this.model.set(name, value);
    this.form.draw();
    this.form.unfold(Object.keys(fields));
    this.edited();
    this.testButton.click();
  }

  async dryRun() {
    try {
      return await this.send("dry-run", await this.withRows());
    } catch (error) {
      if (this.showProblems(error)) return null;
      throw error;
    }
  }

  async save() {
    await this.send("check");
    const { saved } = this.model;
    if (!saved) {
      const offered = /([\p{L}][\p{L}\d_-]*)[^/]*$/u.exec(this.model.values.resource_path ?? "");
      const { file } = this.model.declaration;
      const help = `Commands take this name in the place of a URL. It is kept in ${file}.`;
      const former = this.model.name;
      const title = former ? `Save ${former} anew?` : "Save connection";
      askName(title, "Save", former || offered?.[1], help, (name) => this.store(name)).then(
        // The control that had the focus may have been redrawn.
        (done) => done && this.saveButton.focus(),
      );
      return;
    }
    try {
      await this.store(saved.name, saved.revision);
    } catch (error) {
      if (error.status !== 409) throw error;
      const text = `${error.message} Saving replaces those changes with this form.`;
      confirmDanger("Save over it?", text, "Save anyway", { submit: () => this.store(saved.name) });
    }
  }

  /** The form is redrawn from what was saved, which leaves no secret in the page. */
  async store(name, revision) {
    const wasCurrent = this.results.testedAs === this.results.state;
    const focused = document.activeElement;
    const [field] = [...this.form.rows].find(([, row]) => row.node.contains(focused)) ?? [];
    // What is typed meanwhile would be lost.
    this.settings.inert = true;
    try {
      this.model.open(await this.send("connections", { name, revision }));
    } catch (error) {
      this.settings.inert = false;
      focused.focus();
      throw error;
    }
    this.settings.inert = false;
    fill(this.removal);
    if (wasCurrent) this.results.testedAs = this.results.state;
    this.form.draw();
    this.edited();
    if (!focused.isConnected) (this.form.rowFor(field) ?? this.saveButton).focus();
    toast(`Saved ${this.model.name}.`);
    this.page.saved(this);
  }

  /** A connection that was removed elsewhere goes on as a new one, so that no edit is lost. */
  async isSaved() {
    const { saved } = this.model;
    if (saved && (await wasRemoved(saved)) && saved === this.model.saved) {
      this.model.detach();
      fill(this.removal, removedNotice(saved));
      toast(`${saved.name} was removed elsewhere. Your edits are still here.`);
      this.form.draw();
      this.edited();
      this.removal.scrollIntoView({ block: "nearest" });
      if (document.activeElement === document.body) this.saveButton.focus();
      this.page.saved(this);
    }
    return Boolean(this.model.saved);
  }

  renamed({ name }) {
    this.model.rename(name);
    this.edited();
    this.page.saved(this);
  }

  /** What leaving this screen would lose, as sentences. */
  get atRisk() {
    const { model, rows } = this;
    return [
      model.dirty && "This connection has changes that aren't saved.",
      rows.given && "The rows that you gave aren't kept.",
      Object.keys(model.arguments).length > 0 && "The choices of columns and windows aren't kept.",
    ].filter(Boolean);
  }

  pasteCurl() {
    askCurl(Object.keys(this.model.given).length > 0, (line, { fields, notes }) => {
      this.model.replace(fields, line);
      Object.assign(this, { problems: {}, warnings: {}, touched: new Set(Object.keys(fields)) });
      this.form.draw();
      // Else --insecure would switch off verify_tls unseen.
      this.form.unfold(Object.keys(fields));
      this.edited();
      this.testRun?.cancel();
      this.results.clear();
      this.announce(notes.map((note) => notice("warning", note)));
      this.check();
    });
  }

  async copy() {
    const rows = await this.withRows();
    const ask = (table) => this.send("snippets", { ...rows, table });
    await showCode(ask, this.results.columnNames);
  }

  async download() {
    await this.send("check");
    const form = { ...this.model.form, ...(await this.withRows()) };
    const warn = (found) => this.announce(found.map((parts) => notice("warning", linked(parts))));
    askDownload(form, this.model.name || "rows", warn, (fields) => this.apply(fields));
  }
}
