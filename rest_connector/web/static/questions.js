// What the program asks before it sends credentials to a changed server, or a POST on a guess.

import { confirmDanger, openDialog } from "./dialogs.js";
import { el } from "./dom.js";

const POST_ANSWERS = {
  writing: ["It writes", "Don't send it"],
  once: ["Send it once", "It may create a record"],
  reading: ["It only reads", "Send it as often as paging takes"],
};

/** Gives the call's `body` with the answer in it, or null. `set(fields)` changes the form. */
export function answer({ error: text, question }, body, set) {
  const ask = question.about === "servers" ? askServers : askPost;
  return ask(text, question, body, set);
}

async function askServers(text, { servers }, body) {
  const agreed = await confirmDanger("Use the credentials for another server?", text, "Use them");
  return agreed ? { ...body, allowed: [...(body.allowed ?? []), ...servers] } : null;
}

async function askPost(text, { once }, body, set) {
  const options = Object.entries(POST_ANSWERS)
    .filter(([value]) => once || value !== "once")
    .map(([value, [label, help]]) => {
      const radio = el("input", { type: "radio", name: "post", value, required: true });
      return el("label", {}, radio, el("strong", {}, label), el("span", {}, help));
    });
  const choices = el("fieldset.options", { "aria-label": "What the POST does" }, options);
  const content = [el("p", {}, text), choices];
  if (!(await openDialog({ title: "Send this POST?", content, action: "Continue" }))) return null;
  const { value } = choices.querySelector(":checked");
  if (value === "once") return { ...body, mode: "once" };
  set({ post_for: value });
  return { ...body, fields: { ...body.fields, post_for: value } };
}
