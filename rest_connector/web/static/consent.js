// The button that asks for OAuth consent, as `rest-connector login` does.

import { call } from "./api.js";
import { openDialog } from "./dialogs.js";
import { button, el, fill, notice, toast, whileBusy } from "./dom.js";
import { linked, messageOf } from "./hints.js";

const GRANTS = ["authorization_code", "device_code"];
const POLL_MILLISECONDS = 250;

export class ConsentButton {
  /** `start()` has the program ask for consent, with the form as it stands. */
  constructor(model, start, showError) {
    this.model = model;
    const run = () => whileBusy(control, () => start().then(waitForConsent).catch(showError));
    const control = button("Give consent", run);
    const help = "Sign in with the provider once. The refresh token is stored for later runs.";
    this.node = el("div.field", {}, el("div", {}, control), el("p.help", {}, help));
  }

  /** Follows the form, which may have been drawn again. */
  refresh(form) {
    const { model } = this;
    const fields = form.groups.get("OAuth 2").querySelector(".fields");
    if (this.node.parentNode !== fields) fields.append(this.node);
    const grant = model.applies("oauth_grant") && model.inForce("oauth_grant");
    this.node.hidden = !GRANTS.includes(grant);
  }
}

async function waitForConsent() {
  const place = el("div.stack", { role: "status" }, el("p", {}, "Asking the provider…"));
  openDialog({ title: "Give consent", content: place });
  const dialog = place.closest("dialog");
  const cancel = () => call("DELETE", "consent").catch(() => {});
  addEventListener("pagehide", cancel);
  try {
    for (let shown; dialog.open; ) {
      const now = await call("GET", "consent");
      if (now.state === "failed") return fill(place, notice("failed", linked(now.parts ?? [now.error])));
      if (now.state === "done") {
        dialog.close();
        return toast("Consent was given. The refresh token is stored.");
      }
      if (now.url !== shown) fill(place, directions(now));
      shown = now.url;
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    }
    await cancel();
  } catch (error) {
    fill(place, notice("failed", messageOf(error)));
  } finally {
    removeEventListener("pagehide", cancel);
  }
}

function directions({ url, code }) {
  // A device code's URL comes from a server, and may be anything.
  const link = { href: url, target: "_blank", rel: "noopener noreferrer" };
  const open = /^https?:\/\//i.test(url)
    ? el("a.button.primary", link, `Open ${url.split("/")[2]}`)
    : url;
  return [
    el("p", {}, "Allow access on the provider's page. This dialog closes when you have."),
    code && el("p", {}, "Enter the code ", el("strong", {}, code)),
    el("div", {}, open),
  ];
}
