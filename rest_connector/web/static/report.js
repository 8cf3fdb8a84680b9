// A test's report: the checks, the suggested settings, the preview and the raw response.

import { button, counted, el, icon, notice } from "./dom.js";
import { responseView } from "./response.js";

const CHECK_NAMES = { dns: "DNS", tls: "TLS" };
const NUMERIC = ["integer", "float", "decimal"];

/** `apply(fields)` puts fields into the form. */
export function reportView(report, recordsPath, apply) {
  const warned = report.checks.some((check) => check.status === "warning");
  const tone = report.ok ? (warned ? "warning" : "ok") : "failed";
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
    el("ol.checks", { "aria-label": "Checks" }, report.checks.map(checkView)),
    el(
      "div.findings",
      {},
      report.preview.columns.length > 0 && previewView(report.preview),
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

function section(title, facts, ...content) {
  const header = el("header", {}, el("h2", {}, title), el("span.help", {}, facts));
  return el("section", { "aria-label": title }, header, content);
}

function checkView({ name, status, detail, hint, seconds }) {
  return el(
    `li.${status}`,
    {},
    el("span.badge", { role: "img", "aria-label": status }, icon(status)),
    el("span.name", {}, CHECK_NAMES[name] ?? name),
    el("div.detail", {}, el("p", {}, detail), hint && el("p.hint", {}, hint)),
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
    el("li", {}, el("span", {}, name), " ", format(value)),
  );
  return el(
    "section.suggested",
    { "aria-label": "Suggested settings" },
    el("div", {}, el("h2", {}, title), el("ul", {}, items)),
    button("Apply suggestions", () => apply(suggested), ".primary"),
  );
}

function previewView({ columns, rows }) {
  const align = (place) => (NUMERIC.includes(columns[place].type) ? ".number" : "");
  const heads = columns.map(({ name, type }, place) =>
    el(`th${align(place)}`, { scope: "col" }, name, " ", el("small", {}, type)),
  );
  const cell = (text, place) =>
    el(`td${align(place)}`, {}, text === null ? el("i", {}, "null") : el("div", {}, text));
  const table = el(
    "table",
    {},
    el("thead", {}, el("tr", {}, heads)),
    el(
      "tbody",
      {},
      rows.map((row) => el("tr", {}, row.map(cell))),
    ),
  );
  const facts = `${counted(rows.length, "row")} shown · ${counted(columns.length, "column")}`;
  const attributes = { tabindex: 0, role: "group", "aria-label": "First rows" };
  return section("Preview", facts, el("div.preview", attributes, table));
}
