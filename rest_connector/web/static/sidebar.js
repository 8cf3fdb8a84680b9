// The list of saved connections.

import { el, fill, icon } from "./dom.js";

export const routeOf = (name) => (name ? `#/saved/${encodeURIComponent(name)}` : "#/");

export function drawSidebar({ connections = [], message }, current) {
  const sidebar = document.getElementById("sidebar");
  const focused = sidebar.contains(document.activeElement) && document.activeElement.hash;
  const logo = el("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 });
  fill(
    sidebar,
    el("a.brand", { href: "#/" }, logo, "rest-connector"),
    el("a.button", { href: "#/new" }, icon("plus"), "New connection"),
    el("h2", {}, "Saved connections"),
    message && el("p.help", { title: message }, "Can't be read."),
    !message && !connections.length && el("p.help", {}, "None yet."),
    el(
      "ul",
      {},
      connections.map((connection) => entry(connection, current)),
    ),
  );
  [...sidebar.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function entry({ name, method, url, error }, current) {
  const detail = error
    ? el("small.broken", {}, "Can't be read")
    : el("small", { title: url }, el("span.method", {}, method), " ", withoutScheme(url));
  const attributes = { href: routeOf(name), "aria-current": name === current && "page" };
  return el("li", {}, el("a", attributes, el("strong", {}, name), " ", detail));
}

const withoutScheme = (url) => url.replace(/^https?:\/\//, "");
