// A dropped file as the service read it, in the one dialect of CSV that the service writes.

const LINE = /([^"\n]*(?:"[^"]*"[^"\n]*)*)\n/gy;
const CELL = /,((?:"[^"]*")+|[^,]*)/gy;
// The service keeps text from becoming a formula with an apostrophe, and its readers take that off again.
const FORMULA = /^'*\s*[=+\-@\t\r]/;

const NEW_LABEL = "is_fraud";
const YES_OR_NO = /^(|0|1|true|false|yes|no)$/i;

export class Sheet {
  #header;
  #lines;

  constructor(csv) {
    [this.#header, ...this.#lines] = Array.from(csv.matchAll(LINE), (match) => match[1]);
    this.names = cells(this.#header).map(text);
  }

  row(index) {
    return cells(this.#lines[index]).map(text);
  }

  /** The other rows that share one of its `keys` with a row, nearest first, as records of `columns`. */
  related(row, keys, columns) {
    const own = this.row(row);
    const places = keys.map((name) => this.placeOf(name)).filter((place) => own[place]);
    const shares = (values) => places.some((place) => values[place] === own[place]);
    const rows = [...this.#lines.keys()].filter((other) => other !== row && shares(this.row(other)));
    rows.sort((a, b) => Math.abs(a - row) - Math.abs(b - row));
    const found = columns.map((name) => [name, this.placeOf(name)]).filter(([, place]) => place >= 0);
    const record = (values) =>
      Object.fromEntries(found.map(([name, place]) => [name, values[place] || null]));
    return rows.map((other) => record(this.row(other)));
  }

  /** Of one of the model's columns. As in the service, case and punctuation need not match. */
  placeOf(name) {
    const bare = (text) => text.toLowerCase().replace(/[\s_.-]+/g, "");
    return this.names.includes(name) ? this.names.indexOf(name) : this.names.map(bare).indexOf(bare(name));
  }

  /**
   * Where verdicts go: { option, column, fraud, fine }, with `option` as `--label` takes it. That is the
   * model's own `label` if it has one. Otherwise it is a column of nothing but verdicts, or a new one.
   */
  labelling(label) {
    const option = label ?? this.#freeName();
    const named = this.names.filter((name) => `${option}=`.startsWith(`${name}=`));
    const column = named.toSorted((a, b) => b.length - a.length)[0] ?? option.split("=")[0];
    if (column === option) return { option, column, fraud: "1", fine: "0" };
    return { option, column, fraud: option.slice(column.length + 1), fine: "fine" };
  }

  /** Every row, with "fraud" or "fine" from `verdicts` by row. The others keep the label that they had. */
  labelled(labelling, verdicts) {
    const found = this.names.indexOf(labelling.column);
    const put = (line, value) =>
      found < 0 ? `${line},${written(value)}` : cells(line).with(found, written(value)).join(",");
    const lines = this.#lines.map((line, row) => {
      if (verdicts.has(row)) return put(line, labelling[verdicts.get(row)]);
      return found < 0 ? `${line},` : line;
    });
    return new Blob([[put(this.#header, labelling.column), ...lines, ""].join("\n")], { type: "text/csv" });
  }

  #freeName(attempt = 1) {
    const name = attempt > 1 ? `${NEW_LABEL}_${attempt}` : NEW_LABEL;
    const place = this.names.indexOf(name);
    const isFree = place < 0 || this.#lines.every((line) => YES_OR_NO.test(text(cells(line)[place])));
    return isFree ? name : this.#freeName(attempt + 1);
  }
}

// With a comma ahead of it, the first cell is like any other.
const cells = (line) => Array.from(`,${line}`.matchAll(CELL), (match) => match[1]);

function text(cell) {
  const plain = cell.startsWith('"') ? cell.slice(1, -1).replaceAll('""', '"') : cell;
  return plain.startsWith("'") && FORMULA.test(plain) ? plain.slice(1) : plain;
}

function written(value) {
  const safe = FORMULA.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}
