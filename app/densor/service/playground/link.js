// The page's address holds its version, record and plotted column. They are in the fragment, which a
// browser never sends, so no server or proxy logs a record.

import { parse } from "./api.js";

export function writeLink({ reference, record, target }) {
  const fields = { model: reference, plot: target, record: record && JSON.stringify(record) };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  history.replaceState(null, "", `#${new URLSearchParams(given)}`);
}

export function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [reference, target, text] = ["model", "plot", "record"].map((name) => fields.get(name) ?? undefined);
  const record = text && recordIn(text);
  return { reference, target, record, isDamaged: Boolean(text && !record) };
}

function recordIn(text) {
  try {
    return text.startsWith("{") ? parse(text) : undefined;
  } catch {
    return undefined;
  }
}
