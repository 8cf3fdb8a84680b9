// One running test. Cancelling it also stops its requests to the API.

import { call } from "./api.js";

export class TestRun {
  constructor() {
    this.key = crypto.randomUUID();
    this.isOver = false;
    this.cancel = this.cancel.bind(this);
    // Leaving the page leaves nobody to read the report.
    addEventListener("pagehide", this.cancel);
  }

  cancel() {
    if (!this.isOver) call("DELETE", `tests/${this.key}`).catch(() => {});
    this.end();
  }

  end() {
    this.isOver = true;
    removeEventListener("pagehide", this.cancel);
  }
}
