// Requests to the service, and the curl command that repeats each one.

// Servers under different path prefixes share one origin's storage, but must not get each other's keys.
const KEY = `densor-api-key ${new URL(".", document.baseURI).pathname}`;
const JSON_TYPE = "application/json";

export const CSV = "text/csv";
export const PARQUET = "application/vnd.apache.parquet";

export class Refusal extends Error {
  constructor(status, problems, request) {
    super(problems.map((problem) => describe(problem, request)).join(" "));
    Object.assign(this, { status, problems });
  }

  get wantsKey() {
    return this.status === 401 && !this.problems[0].loc.includes("host");
  }
}

export const setKey = (key) => sessionStorage.setItem(KEY, key.trim());
export const hasKey = () => Boolean(sessionStorage.getItem(KEY));

/**
 * A request is { path, json?, file?, type?, accept?, saveAs?, query? }. With `accept` the answer is a Blob.
 * `query` holds options that only suit this page, so the curl command leaves them out.
 */
export async function send(request, signal) {
  const url = urlOf(request);
  for (const [name, value] of Object.entries(request.query ?? {})) url.searchParams.set(name, value);
  const body = request.file ?? JSON.stringify(request.json);
  const headers = { ...headersOf(request), ...(hasKey() && { Authorization: bearer() }) };
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal });
  if (!response.ok) throw await refusalOf(response, request);
  return request.accept ? response.blob() : parse(await response.text());
}

/** The key appears only as a variable's name, so the command is safe to share. */
export function curl(request) {
  const parts = [`curl -sS ${quote(urlOf(request).href)}`];
  if (hasKey()) parts.push('-H "Authorization: Bearer $DENSOR_API_KEY"');
  for (const [name, value] of Object.entries(headersOf(request)))
    parts.push(`-H ${quote(`${name}: ${value}`)}`);
  if (request.saveAs) parts.push(`-o ${quote(`./${request.saveAs}`)}`);
  if (request.json) parts.push(`-d ${quote(JSON.stringify(request.json))}`);
  if (request.file) parts.push(`--data-binary ${quote(`@./${request.file.name}`)}`);
  return parts.join(" \\\n  ");
}

/** As one word of a shell. */
export const quote = (text) => (/^[\w.=@/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export const modelPath = (reference) => `models/${encodeURIComponent(reference).replace("%40", "@")}`;

export const explain = (error) =>
  error instanceof Refusal ? error.message : `The request failed: ${error.message}`;

/** A JavaScript number holds 15 digits. Longer integers stay text, which the service also reads. */
export function parse(text) {
  const isLong = (value, source) => /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source } = {}) => (isLong(value, source) ? source : value));
}

const urlOf = (request) => new URL(request.path, document.baseURI);

/** A header holds bytes, so any key is sent as its UTF-8, as curl would send it. */
function bearer() {
  const bytes = new TextEncoder().encode(sessionStorage.getItem(KEY).replace(/\p{Cc}/gu, ""));
  return `Bearer ${String.fromCharCode(...bytes)}`;
}

function headersOf({ json, type = json && JSON_TYPE, accept }) {
  return { ...(type && { "Content-Type": type }), ...(accept && { Accept: accept }) };
}

async function refusalOf(response, request) {
  const isOurs = response.headers.get("Content-Type") === JSON_TYPE; // A proxy may answer in HTML.
  const fallback = [{ loc: [], msg: `The server answered ${response.status}.` }];
  return new Refusal(response.status, (isOurs && (await response.json()).detail) || fallback, request);
}

/** Only a file has rows to tell apart. */
function describe({ loc, msg }, { file }) {
  const [part, row, ...rest] = loc.slice(1);
  const steps = part === "records" ? [file && row >= 0 && `row ${row + 1}`, ...rest] : [part, row, ...rest];
  const place = steps.filter(Boolean).join(", ");
  return place && loc[0] === "body" ? `${place}: ${msg}` : msg;
}
