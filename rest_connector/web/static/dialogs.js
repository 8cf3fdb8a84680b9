// Modal dialogs. The browser's own element keeps the focus inside, and closes on Escape.

import { call } from "./api.js";
import { LITERAL } from "./controls.js";
import { button, el, fill, newId, notice, whileBusy } from "./dom.js";
import { Row } from "./form.js";
import { messageOf } from "./hints.js";

/**
 * Resolves to whether `submit` went through. An error from it shows inside the dialog.
 * Without an `action`, there is only a button that closes it.
 */
export function openDialog({ title, content, action, submit, danger, wide, cancel = "Cancel" }) {
  const titleId = newId();
  const problem = el("div.problem");
  const style = danger ? "danger" : "primary";
  const confirm = action && el(`button.button.${style}`, { type: "submit" }, action);
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(confirm, async () => {
      fill(problem);
      try {
        await submit?.(dialog);
        dialog.close("done");
      } catch (error) {
        fill(problem, notice("failed", messageOf(error)));
      }
    });
  };
  const leave = button(cancel, () => dialog.close(), "", { autofocus: Boolean(danger) });
  const parts = [el("h2", { id: titleId }, title), content, problem];
  const form = el("form", { onsubmit }, parts, el("footer", {}, leave, confirm));
  const dialog = el(wide ? "dialog.wide" : "dialog", { "aria-labelledby": titleId }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}

export function confirmDanger(title, text, action, more = {}) {
  return openDialog({ title, content: el("p", {}, text), action, danger: true, ...more });
}

export function askName(title, action, offered, help, submit) {
  const input = el("input", { type: "text", required: true, value: offered, ...LITERAL });
  const content = new Row("Name", input, help).node;
  const closed = openDialog({ title, content, action, submit: () => submit(input.value) });
  input.select();
  return closed;
}

/** `take(line, {fields, notes})` is called once the line is understood. */
export function askCurl(replaces, take) {
  const example = "curl https://api.example.com/orders -H 'Authorization: Bearer …'";
  const input = el("textarea", { rows: 7, required: true, placeholder: example, ...LITERAL });
  const help = "From an API's docs, or a browser's “Copy as cURL”. Nothing is run or sent.";
  return openDialog({
    title: "Fill the form from curl",
    content: [
      new Row("curl line", input, help).node,
      replaces && notice("warning", "This replaces every field of the form."),
    ],
    action: "Fill the form",
    wide: true,
    submit: async (dialog) => {
      const line = input.value;
      const found = await call("POST", "curl", { line });
      if (dialog.open) take(line, found);
    },
  });
}
