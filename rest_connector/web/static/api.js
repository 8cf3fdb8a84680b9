// Calls to the program that serves this page.

export class Refusal extends Error {
  /** `problems` maps a field's name to what is wrong with it. */
  constructor(message, status = 0, problems = {}) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

/** Moves the link's token out of the URL bar, into this tab's own storage. */
export function takeToken() {
  const found = /^#token=([\w-]+)/.exec(location.hash);
  if (!found) return false;
  sessionStorage.setItem("token", found[1]);
  history.replaceState(null, "", "/");
  return true;
}

async function send(method, path, body, read) {
  try {
    const response = await fetch(`/api/${path}`, {
      method,
      headers: {
        Authorization: `Bearer ${sessionStorage.getItem("token")}`,
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      // Under no-referrer some browsers call their Origin null.
      referrerPolicy: "same-origin",
      // A download is also cancelled as the tab closes.
      keepalive: method === "DELETE",
    });
    if (response.ok) return await read(response);
    const { error, problems } = await response.json();
    throw new Refusal(error, response.status, problems);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal("rest-connector ui didn't answer. Is it still running in your terminal?");
  }
}

export const call = (method, path, body) => send(method, path, body, (answer) => answer.json());
export const fetchFile = (path) => send("GET", path, undefined, (answer) => answer.blob());
export const connectionPath = (name) => `connections/${encodeURIComponent(name)}`;
