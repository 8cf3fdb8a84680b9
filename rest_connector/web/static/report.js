// A test's report: the checks, the suggested settings, the preview and the raw response.

import { button, counted, el, icon, notice, section } from "./dom.js";
import { encodingsView } from "./encodings.js";
import { labelOf, linked } from "./hints.js";
import { previewView } from "./preview.js";
import { responseView } from "./response.js";

const CHECK_NAMES = { dns: "DNS", tls: "TLS" };

/** `apply(fields)` puts fields into the form. */
export function reportView(report, recordsPath, apply, columns) {
  const warned = report.checks.some((check) => check.status === "warning");
  const unfailed = warned ? "warning" : report.untested.length ? "info" : "ok";
  const tone = report.ok ? unfailed : "failed";
  const seconds = report.checks.reduce((sum, check) => sum + check.seconds, 0);
  const verdict = notice(
    tone,
    el("strong", {}, report.verdict),
    el("span.time", {}, took(seconds)),
  );
  verdict.classList.add("verdict");
  const choose = (path) => apply({ records_path: path });
  return [
    verdict,
    Object.keys(report.suggested).length > 0 &&
      suggestions("These settings were seen to work", report.suggested, apply),
    report.encodings.length > 0 && encodingsView(report.encodings, apply),
    checksView(report),
    el(
      "div.findings",
      {},
      previewView(report.preview, columns),
      report.response &&
        section(
          "Response",
          `${report.response.status} · ${report.response.content_type || "no Content-Type"}`,
          responseView(report.response, recordsPath, choose),
        ),
    ),
  ];
}

function took(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/** Where there are rows to see, the checks that ask for nothing fold into one line. */
function checksView({ checks, preview, untested }) {
  const list = (some, label) => el("ol.checks", { "aria-label": label }, some.map(checkView));
  if (!preview.columns.length) return list(checks, "Checks");
  const isQuiet = ({ name, status }) =>
    ["ok", "skipped"].includes(status) && !untested.includes(name);
  const [quiet, others] = [checks.filter(isQuiet), checks.filter((check) => !isQuiet(check))];
  const passed = quiet.filter(({ status }) => status === "ok");
  const paging = passed.find(({ name }) => name === "paging");
  const skipped = quiet.length - passed.length;
  const hints = quiet.filter(({ hint }) => hint).length;
  const counts = [
    `${counted(passed.length, "check")} passed`,
    skipped > 0 && `, ${skipped} skipped`,
    hints > 0 && `, ${counted(hints, "hint")}`,
  ];
  const summary = el(
    "summary",
    {},
    icon("fold"),
    el("strong", {}, counts),
    paging && el("span.help", {}, paging.detail),
  );
  return [
    others.length > 0 && list(others, "Checks"),
    el("details.passed", {}, summary, list(quiet, "Other checks")),
  ];
}

function checkView({ name, status, detail_parts: detail, hint, hint_parts: parts, seconds }) {
  return el(
    `li.${status}`,
    {},
    el("span.badge", { role: "img", "aria-label": status }, icon(status)),
    el("span.name", {}, CHECK_NAMES[name] ?? name),
    el("div.detail", {}, el("p", {}, linked(detail)), hint && el("p.hint", {}, linked(parts))),
    el("span.time", {}, status !== "skipped" && took(seconds)),
  );
}

export function suggestions(title, suggested, apply) {
  const format = (value) => {
    if (value === null) return "default";
    if (!Array.isArray(value)) return String(value.json ?? value);
    return value
      .map((pair) =>
        [pair]
          .flat()
          .filter((part) => part !== null)
          .join("="),
      )
      .join(", ");
  };
  const items = Object.entries(suggested).map(([name, value]) =>
    el("li", {}, el("span", {}, labelOf(name)), " ", format(value)),
  );
  return el(
    "section.suggested",
    { "aria-label": "Suggested settings" },
    el("div", {}, el("h2", {}, title), el("ul", {}, items)),
    button("Apply suggestions", () => apply(suggested), ".primary"),
  );
}
