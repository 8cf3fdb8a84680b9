// The list of saved connections.

import { el, fill, icon, notice } from "./dom.js";

export const routeOf = (name) => (name ? `#/saved/${encodeURIComponent(name)}` : "#/");

export function drawShelf({ connections = [], message }, current) {
  const shelf = document.getElementById("shelf");
  const focused = shelf.contains(document.activeElement) && document.activeElement.hash;
  const logo = el("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 });
  fill(
    shelf,
    el("a.brand", { href: "#/" }, logo, "rest-connector"),
    el("a.button", { href: "#/new" }, icon("plus"), "New connection"),
    el("h2", {}, "Saved connections"),
    message && notice("failed", message),
    !message && !connections.length && el("p.help", {}, "None yet."),
    el(
      "ul",
      {},
      connections.map((connection) => entry(connection, current)),
    ),
  );
  [...shelf.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function entry({ name, method, address, error }, current) {
  const detail = error
    ? el("small.broken", {}, "Can't be read")
    : el("small", { title: address }, el("span.method", {}, method), " ", withoutScheme(address));
  const attributes = { href: routeOf(name), "aria-current": name === current && "page" };
  return el("li", {}, el("a", attributes, el("strong", {}, name), " ", detail));
}

const withoutScheme = (address) => address.replace(/^https?:\/\//, "");
