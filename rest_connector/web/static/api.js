// Calls to the program that serves this page.

export class ApiError extends Error {
  /** `problems` maps a field's name to what is wrong with it, and `suggested` has a fix. */
  constructor(message, status = 0, { problems = {}, suggested = {}, parts, problem_parts } = {}) {
    super(message);
    Object.assign(this, { status, suggested, parts });
    // Each as the parts that hints.js shows.
    const inParts = ([name, text]) => [name, problem_parts?.[name] ?? [text]];
    this.problems = Object.fromEntries(Object.entries(problems).map(inParts));
  }
}

/** Moves the link's token out of the address bar, into this tab's own storage. */
export function takeToken() {
  const found = /^#token=([\w-]+)/.exec(location.hash);
  if (!found) return false;
  sessionStorage.setItem("token", found[1]);
  history.replaceState(null, "", "/");
  return true;
}

let answer;

/** `ask(refusal, body)` gives the body with the user's answer to the refusal's question, or null. */
export function onQuestion(ask) {
  answer = ask;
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
      // Under no-referrer some browsers send null as their Origin.
      referrerPolicy: "same-origin",
      // A download is also cancelled as the tab closes.
      keepalive: method === "DELETE",
    });
    if (response.ok) return await read(response);
    const failure = await response.json();
    if (failure.question) {
      const answered = await answer(failure, body);
      if (answered) return await send(method, path, answered, read);
      throw new ApiError("You cancelled, so nothing was sent or saved.", response.status);
    }
    throw new ApiError(failure.error, response.status, failure);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError("rest-connector ui didn't respond. Is it still running in your terminal?");
  }
}

export const call = (method, path, body) => send(method, path, body, (reply) => reply.json());
export const fetchFile = (path) => send("GET", path, undefined, (reply) => reply.blob());
export const connectionPath = (name) => `connections/${encodeURIComponent(name)}`;
