// Builds elements. Strings become text nodes, and nothing here or elsewhere parses markup.

let lastId = 0;
export const newId = () => `e${++lastId}`;

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.note", {title, onclick}, ...children)`. What is false or null is left out. */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
}

const ICONS = {
  ok: "M3.5 8.5l3 3 6-7",
  failed: "M4 4l8 8M12 4l-8 8",
  warning: "M8 3v6M8 12.5v.1",
  info: "M8 7v6M8 3.5v.1",
  skipped: "M4.5 8h7",
  plus: "M8 3v10M3 8h10",
  back: "M10 3L5 8l5 5",
  fold: "M6 3.5L10.5 8 6 12.5",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function button(label, onclick, style = "", attributes = {}) {
  return el(`button.button${style}`, { type: "button", onclick, ...attributes }, label);
}

/** `tone` is ok, info, warning or failed. */
export function notice(tone, ...children) {
  const role = tone === "failed" && "alert";
  return el(`div.notice.${tone}`, { role }, icon(tone), el("div", {}, children));
}

export function placeholder(title, text, ...actions) {
  return el("div.placeholder", {}, el("h2", {}, title), el("p", {}, text), actions);
}

export function section(title, facts, ...content) {
  const header = el("header", {}, el("h2", {}, title), el("span.help", {}, facts));
  return el("section", { "aria-label": title }, header, content);
}

export const counted = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Runs `work` once at a time. The button isn't disabled, which would lose the focus. */
export async function whileBusy(control, work) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await work();
  } finally {
    control.ariaBusy = null;
  }
}

let toastTimer;

export function toast(text) {
  const place = document.getElementById("toast");
  fill(place, el("span", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), 4000);
}

/** Tabs that the arrow keys move through. `panels` maps each label to its element. */
export function tabs(label, panels) {
  const buttons = {};
  const select = (chosen) => {
    for (const [name, tab] of Object.entries(buttons)) {
      tab.ariaSelected = String(name === chosen);
      tab.tabIndex = name === chosen ? 0 : -1;
      panels[name].hidden = name !== chosen;
    }
  };
  for (const [name, panel] of Object.entries(panels)) {
    panel.id = newId();
    const attributes = { type: "button", role: "tab", id: newId(), "aria-controls": panel.id };
    buttons[name] = el("button", { ...attributes, onclick: () => select(name) }, name);
    panel.setAttribute("role", "tabpanel");
    panel.setAttribute("aria-labelledby", buttons[name].id);
  }
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const shown = Object.values(buttons).filter((tab) => !tab.hidden);
    const next = shown.at((shown.indexOf(event.target) + step) % shown.length);
    next.click();
    next.focus();
  };
  select(Object.keys(panels)[0]);
  const attributes = { role: "tablist", "aria-label": label, onkeydown };
  return { list: el("div.tabs", attributes, Object.values(buttons)), buttons, select };
}
