// Renames, duplicates and deletes a saved connection, and notices that it was removed elsewhere.

import { call, connectionPath } from "./api.js";
import { askName, confirmDanger, openDialog } from "./dialogs.js";
import { notice, toast } from "./dom.js";

/** A connection of the same name in the other file isn't this one. */
export async function wasRemoved({ name, file }) {
  const { connections } = await call("GET", "connections");
  return !connections.some((one) => one.name === name && (one.error || one.file === file));
}

export function removedNotice({ name, file, secrets }) {
  const hadSecrets = Object.keys(secrets).length > 0;
  return notice(
    "warning",
    `${name} is no longer in ${file}. The form is as you left it, and Save saves it anew.`,
    hadSecrets && " Type its secrets again first.",
  );
}

/** `take(saved)` gets the connection under its new name. */
export async function askRename(name, take) {
  let renamed;
  const help = "Only the name changes. Scripts will need the new one.";
  const submit = async (wanted) => {
    renamed = await call("POST", `${connectionPath(name)}/rename`, { name: wanted });
    take(renamed);
  };
  await askName("Rename connection", "Rename", name, help, submit);
  if (renamed) tell(`Renamed ${name} to ${renamed.name}`, renamed.warnings);
}

export async function askDuplicate(name, page) {
  if (!(await page.mayLeave())) return;
  const help = "The copy has the saved fields, and its own copy of the secrets.";
  askName("Duplicate connection", "Duplicate", `${name} copy`, help, async (copy) => {
    const made = await call("POST", `${connectionPath(name)}/duplicate`, { name: copy });
    toast(`Saved ${made.name}.`);
    page.open(made.name);
  });
}

export function askDelete(name, page) {
  const submit = async (dialog) => {
    const { file, warnings } = await call("DELETE", connectionPath(name));
    dialog.close();
    await page.open(null);
    tell(warnings.length ? `${name} isn't entirely gone` : `Deleted ${name}`, warnings, file);
  };
  const text = "Its secrets are removed from the keyring too. This can't be undone.";
  return confirmDanger(`Delete ${name}?`, text, "Delete", { submit });
}

/** Warnings need time to read and act on, so they get a dialog and not a toast. */
function tell(title, warnings, removedFrom) {
  if (!warnings.length) return toast(`${title}.`);
  const content = [
    removedFrom && notice("ok", `It was removed from ${removedFrom}.`),
    warnings.map((text) => notice("warning", text)),
  ];
  return openDialog({ title, content, cancel: "Close" });
}
