// Shows the screen that the URL names, and guards unsaved changes on the way out.

import { call, connectionPath, takeToken } from "./api.js";
import { confirmDanger } from "./dialogs.js";
import { button, el, fill, notice, placeholder } from "./dom.js";
import { Editor } from "./editor.js";
import { askDelete } from "./manage.js";
import { drawSidebar, routeOf } from "./sidebar.js";

const main = document.getElementById("main");
let editor = null;
let route = "";
let visits = 0;

const page = {
  mayLeave() {
    const text = editor?.atRisk.join(" ");
    const more = { cancel: "Keep editing" };
    return !text || confirmDanger("Discard changes?", text, "Discard", more);
  },
  open: (name) => show(routeOf(name)),
  saved(from) {
    if (from === editor) setRoute(editor.model.saved ? routeOf(editor.model.name) : "#/new");
    refreshSidebar();
  },
};

function setRoute(hash) {
  route = hash;
  history.replaceState(null, "", `/${hash}`);
}

function nameIn(hash) {
  return hash.startsWith("#/saved/") ? decodeURIComponent(hash.slice("#/saved/".length)) : null;
}

async function refreshSidebar() {
  const found = await call("GET", "connections").catch((error) => error);
  drawSidebar(found, editor?.model.saved?.name);
  return found;
}

async function show(hash, { withCurl = false, first = false } = {}) {
  const visit = ++visits;
  let screen, content, name;
  let opened = null;
  setRoute(hash);
  // Until the next screen is there, nothing more can be typed into the one that is left.
  main.inert = true;
  editor?.testRun?.cancel();
  editor = null;
  try {
    const declaration = await call("GET", "fields");
    name = nameIn(hash);
    if (name || hash === "#/new") {
      opened = new Editor(declaration, name && (await call("GET", connectionPath(name))), page);
      [screen, content] = ["editor", opened.node];
    }
  } catch (error) {
    [screen, content] =
      error.status === 401 ? ["locked", locked()] : ["error", failed(error, name)];
  }
  if (visit !== visits) return;
  editor = opened;
  const { connections = [], message } = screen === "locked" ? {} : await refreshSidebar();
  if (visit !== visits) return;
  if (message && !editor) [screen, content] = ["error", unreadable(message)];
  if (!editor) document.title = "rest-connector";
  document.body.dataset.screen = screen ?? (connections.length ? "list" : "welcome");
  fill(main, content ?? welcome(connections.length));
  main.inert = false;
  if (!first) (hash === "#/new" ? main.querySelector("input") : main)?.focus();
  if (withCurl) editor?.pasteCurl();
}

function welcome(hasSome) {
  return placeholder(
    hasSome ? "Choose a connection" : "Connect to your first API",
    hasSome
      ? "Open a saved connection to test, change or download it, or start another."
      : "Give a URL and your credentials, look at the rows, and save it under a name that " +
          "your scripts and the command line can use.",
    el(
      "div.actions",
      {},
      el("a.button.primary", { href: "#/new" }, "Start with a URL"),
      button("Start from a curl line", () => show("#/new", { withCurl: true })),
    ),
  );
}

function locked() {
  return placeholder("This page needs its link", [
    "Open the link that ",
    el("code", {}, "rest-connector ui"),
    " printed in your terminal. It holds a token, which is new on each start.",
  ]);
}

function unreadable(message) {
  const again = button("Try again", () => show(route), ".primary");
  const title = "The saved connections can't be read";
  return placeholder(title, "", notice("failed", message), el("div.actions", {}, again));
}

function failed(error, name) {
  return placeholder(
    name ? `${name} can't be opened` : "The page can't be shown",
    "",
    notice("failed", error.message),
    el(
      "div.actions",
      {},
      button("Try again", () => show(route)),
      name && error.status === 422 && button("Delete", () => askDelete(name, page)),
      el("a.button.quiet", { href: "#/" }, "All connections"),
    ),
  );
}

addEventListener("hashchange", async () => {
  if (takeToken()) {
    // The program was started again. An open form stays as it is.
    setRoute(route);
    return editor ? refreshSidebar() : show(route);
  }
  const wanted = location.hash;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (await page.mayLeave()) show(wanted);
  else if (location.hash === wanted) history.pushState(null, "", `/${route}`);
});

// A link asks before it moves, so that staying leaves no trace in the history.
addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#/']");
  if (!link) return;
  event.preventDefault();
  if (!(await page.mayLeave())) return;
  if (link.hash !== route) history.pushState(null, "", link.hash);
  show(link.hash);
});

addEventListener("beforeunload", (event) => {
  if (editor?.atRisk.length) event.preventDefault();
});

addEventListener("keydown", (event) => {
  if (!editor || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog")) return;
  const control = { Enter: editor.testButton, s: editor.saveButton }[event.key];
  if (!control) return;
  event.preventDefault();
  control.click();
});

document.getElementById("skip").addEventListener("click", () => main.focus());
takeToken();
show(location.hash, { first: true });
