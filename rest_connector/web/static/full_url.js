// Spreads a full URL in Base URL over the fields that its parts belong in.

import { call } from "./api.js";
import { SECRET_SOURCES } from "./model.js";

// A query, a fragment or a user part, none of which a base URL can hold.
const FULL_URL = /^\s*https?:\/\/([^/]*@|.*[?#])/is;

/** Gives the names of the fields that it has set. */
export async function splitFullUrl(model) {
  const url = model.values.base_url ?? "";
  if (!FULL_URL.test(url)) return [];
  // What is wrong with a URL that can't be split shows when the form is checked.
  const found = await call("POST", "url", { url }).catch(() => null);
  if (!found || model.values.base_url !== url) return [];
  const { fields, has_secret: hasSecret } = found;
  if (fields.query_params) {
    const names = fields.query_params.map(([name]) => name);
    const kept = (model.values.query_params ?? []).filter(([name]) => !names.includes(name));
    fields.query_params.push(...kept);
  }
  if (fields.auth && (fields.secret || model.inForce("auth") !== fields.auth)) {
    // Another kind of secret mustn't become this user's password.
    for (const name of SECRET_SOURCES) model.set(name, null);
    model.secretSource = "secret";
  }
  for (const [name, value] of Object.entries(fields)) model.set(name, value);
  // As with a curl line, the form gets markers, and the URL holds the secrets until they are saved.
  if (hasSecret) model.curl = url.trim();
  return Object.keys(fields);
}
