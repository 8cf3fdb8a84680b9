// The values of one editor, and which fields apply to them.

export const MARKER = /^<<keyring(?::([\w.-]+))?>>$/;
export const SECRET_SOURCES = ["secret", "secret_env", "secret_file"];
const PURPOSES = { reading: "read", writing: "write" };
const TEMPLATES = ["resource_path", "query_params", "headers", "body", "login_body"];

export class Model {
  /** `saved` is the connection that was opened, if any. */
  constructor(declaration, saved) {
    this.declaration = declaration;
    this.fields = new Map(declaration.fields.map((field) => [field.name, field]));
    this.arguments = {};
    this.open(saved);
  }

  open(saved) {
    this.saved = saved;
    this.name = saved?.name ?? "";
    this.replace(saved?.fields ?? {}, null);
    this.clean = this.snapshot();
  }

  /** The revision stays, so that a change made elsewhere is still noticed. */
  rename(name) {
    this.name = name;
    this.saved = { ...this.saved, name };
  }

  /** The saved connection is gone. Its name stays, to be offered again. */
  detach() {
    this.saved = this.clean = null;
  }

  /** `curl` is the line that the values came from. It holds their secrets until they are saved. */
  replace(values, curl) {
    this.values = structuredClone(values);
    this.curl = curl;
    // Fields that are set but have no effect stay visible, so that saving doesn't drop them.
    this.inactive = Object.keys(values).filter((name) => !this.holds(this.fields.get(name).when));
    this.secretSource = SECRET_SOURCES.find((name) => name in values) ?? "secret";
  }

  /** Null, empty or the default takes a field away. */
  set(name, value) {
    const field = this.fields.get(name);
    const isSwitch = field.kind === "choice" || field.kind === "flag";
    const empty = value == null || value.length === 0;
    if (empty || (isSwitch && value === field.default)) delete this.values[name];
    else this.values[name] = value;
  }

  inForce(name) {
    return this.values[name] ?? this.fields.get(name).default;
  }

  holds(when) {
    return Object.entries(when).every(([name, allowed]) => allowed.includes(this.inForce(name)));
  }

  applies(name) {
    if (SECRET_SOURCES.includes(name)) return this.needsSecret && name === this.secretSource;
    const field = this.fields.get(name);
    const isOffered = name in this.values || this.isOfUse(field);
    return (this.holds(field.when) && isOffered) || this.inactive.includes(name);
  }

  /** What `when` can't say: whether the connection reads or writes, or another field is set. */
  isOfUse({ name, group }) {
    if (name === "csrf_header") return this.inForce("method") !== "GET";
    if (name === "renew_when") return this.inForce("auth") !== "none";
    if (name === "breaker_pause") return "breaker_failures" in this.values;
    if (group === "Sending") return this.mayWrite || name === "request_format";
    if (group === "Paging") return this.mayRead;
    if (group !== "Export jobs") return true;
    return this.mayRead && (name === "job_status_path" || "job_status_path" in this.values);
  }

  get placeholders() {
    const text = JSON.stringify(TEMPLATES.map((name) => this.applies(name) && this.values[name]));
    return [...text.matchAll(/\{\{\s*([^{}]+?)\s*\}\}/g)].map((found) => found[1]);
  }

  get needsSecret() {
    return this.inForce("auth") !== "none" || this.placeholders.includes("secret");
  }

  /** Whether a placeholder is left for rows to fill. */
  get hasColumns() {
    const filled = ["secret", "env", ...this.declaration.arguments.flatMap(({ fills }) => fills)];
    return this.placeholders.some((text) => !filled.includes(text.split(":")[0]));
  }

  /** What a POST is for, if the user has said. */
  get purpose() {
    return this.inForce("method") === "POST" ? PURPOSES[this.values.post_for] : undefined;
  }

  get mayRead() {
    return ["GET", "POST"].includes(this.inForce("method")) && this.purpose !== "write";
  }

  get mayWrite() {
    return this.inForce("method") !== "GET" && this.purpose !== "read";
  }

  get takesRows() {
    return this.mayWrite || this.hasColumns;
  }

  /** A field that is switched off keeps its value here, and isn't sent. */
  get given() {
    const names = [...this.fields.keys()].filter((n) => n in this.values && this.applies(n));
    return Object.fromEntries(names.map((name) => [name, this.values[name]]));
  }

  get form() {
    const saved = this.saved?.name ?? null;
    const read = this.mayRead ? this.arguments : {};
    return { fields: this.given, saved, curl: this.curl, arguments: read };
  }

  snapshot() {
    return JSON.stringify([this.given, this.curl]);
  }

  get dirty() {
    return this.snapshot() !== this.clean;
  }

  /** What an empty box says in the place of the secret that `marker` stands for. */
  placeholderFor(field, marker) {
    if (this.curl) return /^https?:/i.test(this.curl) ? "From the URL" : "From the curl line";
    const slot = [field, MARKER.exec(marker)[1]].filter(Boolean).join(".");
    return this.saved?.secrets[slot] ? "Stored in the keyring" : "Not in this keyring";
  }
}
