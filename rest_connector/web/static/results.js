// What stands beside the form: the test's report, and the rows of a dry run.

import { Columns } from "./columns.js";
import { button, el, fill, notice, placeholder, tabs, toast } from "./dom.js";
import { reportView } from "./report.js";

export class Results {
  constructor(model, rows) {
    Object.assign(this, { model, rows, testedAs: null });
    this.report = el("div.stack", { tabindex: -1 });
    this.stale = notice("info", "The form has changed since this test.");
    this.tabs = tabs("Results", {
      Test: (this.testPanel = el("div.stack", {}, this.stale, this.report)),
      Rows: rows.node,
    });
    const header = el("header", {}, this.tabs.list);
    this.node = el(
      "section.results",
      { "aria-label": "Results" },
      header,
      this.testPanel,
      rows.node,
    );
    this.clear();
  }

  get state() {
    return JSON.stringify([this.model.given, this.model.arguments]);
  }

  /** Those of the preview, unless the form has changed since. */
  get columnNames() {
    const shown = this.testedAs === this.state ? (this.preview?.columns ?? []) : [];
    return shown.filter(({ own }) => !this.columns.excluded.includes(own)).map(({ name }) => name);
  }

  refresh() {
    const { model } = this;
    this.tabs.buttons.Rows.hidden = !model.takesRows;
    fill(this.tabs.buttons.Rows, model.mayWrite ? "Dry run" : "Rows");
    if (!model.takesRows) this.tabs.select("Test");
    this.rows.describe(model.mayWrite);
    this.stale.hidden = this.testedAs === null || this.testedAs === this.state;
    // What a test found for another form may be wrong for this one.
    for (const apply of this.report.querySelectorAll(".suggested button")) {
      apply.disabled = !this.stale.hidden;
    }
  }

  put(testedAs, content) {
    const hadFocus = this.report.contains(document.activeElement);
    this.testedAs = testedAs;
    fill(this.report, content);
    if (hadFocus) this.report.focus({ preventScroll: true });
    this.refresh();
  }

  clear() {
    const text =
      "Test checks each step from the URL to the paging, shows the first rows, " +
      "and suggests the settings that read them all.";
    this.put(null, placeholder("Not tested yet", text));
  }

  showWaiting(cancel) {
    this.tabs.select("Test");
    const status = el("span", { role: "status" }, "Testing…");
    this.put(null, el("div.waiting", {}, status, button("Cancel", cancel, ".small")));
    this.reveal();
  }

  showCancelled() {
    this.put(null, placeholder("Test cancelled", "No more requests are sent."));
  }

  showInvalid() {
    this.put(
      null,
      placeholder("Not tested yet", "Fix the fields that are marked, and test again."),
    );
  }

  showFailure(message) {
    this.put(null, notice("failed", message));
    this.reveal();
  }

  showReport(report, testedAs, applyFields) {
    const apply = (fields) =>
      this.stale.hidden ? applyFields(fields) : toast("The form has changed. Test it again first.");
    this.preview = report.preview;
    const path = this.model.values.records_path ?? "";
    this.put(testedAs, reportView(report, path, apply, this.columns));
    this.refocus();
    this.report.querySelector(".verdict").setAttribute("role", "alert");
    this.reveal();
  }

  /** Lets the preview set the read's arguments. `test()` tests again. */
  chooseColumnsIn(readOptions, test) {
    this.columns = new Columns(readOptions, (change, retest) => {
      const wasCurrent = this.testedAs === this.state;
      change();
      if (retest) {
        this.chosenIn = document.activeElement.ariaLabel;
        test();
      } else if (wasCurrent) {
        this.testedAs = this.state;
        this.refresh();
      }
    });
  }

  /** Goes back to the control of the preview whose change started the test. */
  refocus() {
    const controls = [...this.report.querySelectorAll("th :is(input, select)")];
    const control = controls.find((one) => one.ariaLabel === this.chosenIn);
    if (this.report.contains(document.activeElement)) control?.focus();
    this.chosenIn = null;
  }

  /** On a narrow screen the results are below the form. */
  reveal() {
    this.node.scrollTop = 0;
    this.node.scrollIntoView({ block: "start" });
  }
}
