// The choices made in the preview, kept as the read's `exclude` and `dtypes`.

// As in CSV: a name that holds a comma stands in double quotes.
const NAME = /"((?:[^"]|"")*)"|[^,\s][^,\n]*/g;
const quoted = (name) => (/^"|,/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);

export class Columns {
  /** `onChange(change, retest)` makes a change. `retest` says that it needs other rows. */
  constructor(readOptions, onChange) {
    Object.assign(this, { readOptions, onChange });
  }

  get excluded() {
    const found = [...(this.readOptions.values.exclude ?? "").matchAll(NAME)];
    return found.map(([whole, inside]) => inside?.replaceAll('""', '"') ?? whole.trim());
  }

  get types() {
    return new Map(this.readOptions.values.dtypes);
  }

  /** `isShown` says that the preview has the column's values. */
  keep(name, kept, isShown) {
    const names = this.excluded.filter((other) => other !== name).concat(kept ? [] : [name]);
    const text = names.map(quoted).join("\n");
    this.onChange(() => this.readOptions.set("exclude", text), kept && !isShown);
  }

  /** Null leaves the type to the values. */
  setType(name, type) {
    const { types } = this;
    if (type) types.set(name, type);
    else types.delete(name);
    this.onChange(() => this.readOptions.set("dtypes", [...types]), true);
  }
}
