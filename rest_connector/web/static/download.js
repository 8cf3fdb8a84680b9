// Downloads the whole read. The browser gets a file only once the read is complete.

import { ApiError, call, fetchFile } from "./api.js";
import { openDialog } from "./dialogs.js";
import { counted, el, fill, toast } from "./dom.js";
import { suggestions } from "./report.js";

const FORMATS = {
  csv: ["CSV", "Plain text that any tool opens"],
  parquet: ["Parquet", "Keeps every column's type"],
  xlsx: ["Excel", "An .xlsx workbook"],
};
const POLL_MILLISECONDS = 250;

/** `warn(messages)` gets a complete read's warnings, and `apply(fields)` a failed read's fix. */
export function askDownload(form, name, warn, apply) {
  const options = Object.entries(FORMATS).map(([value, [label, help]]) => {
    const radio = el("input", { type: "radio", name: "format", value, checked: value === "csv" });
    return el("label", {}, radio, el("strong", {}, label), el("span", {}, help));
  });
  const formats = el("fieldset.options", { "aria-label": "Format" }, options);
  const [bar, count] = [el("progress", { "aria-label": "Rows read" }), el("p.help")];
  const pause = el("p.message.mild", { role: "status" });
  const progress = el("div.progress", { hidden: true }, bar, count, pause);
  const fix = el("div");

  function show({ rows, total, wait }) {
    // No links here, since following one would cancel the download.
    const why = wait?.parts.map((part) => part.text ?? part).join("");
    const text = wait ? `${new Date(wait.at * 1000).toLocaleTimeString()} · ${why}` : "";
    if (pause.textContent !== text) fill(pause, text);
    const known = total > 0 && rows < total;
    if (known) bar.value = rows / total;
    else bar.removeAttribute("value");
    const read = known
      ? `${rows.toLocaleString("en")} of ${counted(total, "row")}`
      : counted(rows, "row");
    fill(count, rows ? `${read} read` : "Waiting for the first page");
  }

  async function submit(dialog) {
    const format = formats.querySelector(":checked").value;
    show({ rows: 0 });
    fill(fix);
    [formats.disabled, progress.hidden] = [true, false];
    try {
      const done = await readAll({ ...form, format }, show, () => dialog.open);
      if (!done || !dialog.open) return;
      const link = el("a", { href: URL.createObjectURL(done.file), download: `${name}.${format}` });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 600_000);
      toast(`Downloaded ${counted(done.rows, "row")} as ${link.download}.`);
      warn(done.warnings);
    } catch (error) {
      const accept = (fields) => {
        dialog.close();
        apply(fields);
      };
      if (Object.keys(error.suggested ?? {}).length) {
        fill(fix, suggestions("Suggested settings", error.suggested, accept));
      }
      const parts = ["No file was made. ", ...(error.parts ?? [error.message])];
      throw new ApiError(error.message, 0, { parts });
    } finally {
      [formats.disabled, progress.hidden] = [false, true];
    }
  }

  const about = el("p", {}, "Reads every page. An incomplete read gives no file.");
  const content = [about, formats, progress, fix];
  return openDialog({ title: "Download all rows", content, action: "Download", submit });
}

async function readAll(form, show, isWanted) {
  const path = `downloads/${(await call("POST", "downloads", form)).id}`;
  const discard = () => call("DELETE", path).catch(() => {});
  addEventListener("pagehide", discard);
  try {
    while (isWanted()) {
      const now = await call("GET", path);
      if (now.state === "failed") throw new ApiError(now.error, 0, now);
      show(now);
      if (now.state === "done") return { ...now, file: await fetchFile(`${path}/file`) };
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    }
    return null;
  } finally {
    removeEventListener("pagehide", discard);
    discard();
  }
}
