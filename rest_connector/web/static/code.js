// Copy as code: the form as a script, a command or a pipeline's table.

import { LITERAL, select } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { button, el, fill, notice, tabs } from "./dom.js";
import { Row } from "./form.js";
import { linked } from "./hints.js";

const USAGE = "Save it as pipeline.toml, and load it with rest-connector run pipeline.toml.";

/** `ask(table)` gives the code for a table's sync arguments. `columns` are the preview's. */
export async function showCode(ask, columns) {
  const code = await ask({});
  const panels = { Python: codePanel(code.python), "Command line": codePanel(code.command) };
  if (code.pipeline || code.pipeline_problem) panels.Pipeline = pipelinePanel(code, ask, columns);
  const variables = Object.entries(code.variables).map(([name, slot]) => `${name} for ${slot}`);
  const help = [
    "A secret is never shown: the code reads it from an environment variable or a file.",
    variables.length > 0 && ` Set ${variables.join(", ")}.`,
  ];
  openDialog({
    title: "Copy as code",
    content: [
      tabs("Language", panels).list,
      Object.values(panels),
      code.notes.map((parts) => notice("info", linked(parts))),
      el("p.help", {}, help),
    ],
    cancel: "Close",
    wide: true,
  });
}

function pipelinePanel(code, ask, columns) {
  const [table, output] = [{}, el("div.stack")];
  const usage = el("p.help", {}, USAGE);
  const show = ({ pipeline, pipeline_problem: problem }) =>
    fill(
      output,
      pipeline ? [codePanel(pipeline), usage] : notice("warning", linked(problem, rows)),
    );
  let latest = 0;
  const choose = (name) => async (value) => {
    table[name] = value;
    const turn = ++latest;
    const found = await ask(table).catch((error) => ({
      pipeline_problem: error.parts ?? [error.message],
    }));
    if (turn === latest) show(found);
  };
  const options = [["", "none"], ...columns.map((name) => [name, name])];
  const column = (label, name, help) => new Row(label, select(options, "", choose(name)), help);
  const oninput = ({ target }) => choose("incremental_param")(target.value);
  const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
  const parameter = el("input", { type: "text", oninput, onkeydown, ...LITERAL });
  const rows = {
    primary_key: column("Key", "primary_key", "Without one, each run replaces the table."),
    incremental_field: column("Incremental field", "incremental_field", "When a row last changed."),
    incremental_param: new Row(
      "Incremental parameter",
      parameter,
      "Takes the watermark, such as updated_since.",
    ),
  };
  show(code);
  return el(
    "div.stack",
    {},
    columns.length > 0
      ? el("div.table-keys", {}, Object.values(rows).map((row) => row.node))
      : notice("info", "Test first, to choose the key and the incremental field from the columns."),
    output,
  );
}

function codePanel(code) {
  const text = el("pre", { tabindex: 0 }, code);
  const copy = async ({ currentTarget: control }) => {
    try {
      await navigator.clipboard.writeText(code);
      fill(control, "Copied");
    } catch {
      getSelection().selectAllChildren(text);
      fill(control, "Selected: copy it by hand");
    }
  };
  return el("div.code", {}, button("Copy", copy, ".small", { "aria-live": "polite" }), text);
}
