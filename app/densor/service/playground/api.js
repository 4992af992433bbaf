// Requests to the service, and the curl command that repeats each one.

const KEY = "densor-api-key";
const JSON_TYPE = "application/json";

export const CSV = "text/csv";
export const PARQUET = "application/vnd.apache.parquet";

export class Refusal extends Error {
  constructor(status, problems) {
    super(problems.map(describe).join(" "));
    Object.assign(this, { status, problems });
  }
}

export const setKey = (key) => sessionStorage.setItem(KEY, key.trim());
export const hasKey = () => Boolean(sessionStorage.getItem(KEY));

/** A request is { path, json?, file?, type?, accept?, saveAs? }. With `accept` the answer is a Blob. */
export async function send(request, signal) {
  const body = request.file ?? JSON.stringify(request.json);
  const authorization = hasKey() && { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` };
  const headers = { ...headersOf(request), ...authorization };
  const response = await fetch(urlOf(request), { method: body ? "POST" : "GET", headers, body, signal });
  if (!response.ok) throw await refusalOf(response);
  return request.accept ? response.blob() : parse(await response.text());
}

/** The key appears only as a variable's name, so the command is safe to share. */
export function curl(request) {
  const parts = [`curl -sS ${quote(urlOf(request))}`];
  if (hasKey()) parts.push('-H "Authorization: Bearer $DENSOR_API_KEY"');
  for (const [name, value] of Object.entries(headersOf(request)))
    parts.push(`-H ${quote(`${name}: ${value}`)}`);
  if (request.saveAs) parts.push(`-o ${quote(`./${request.saveAs}`)}`);
  if (request.json) parts.push(`-d ${quote(JSON.stringify(request.json))}`);
  if (request.file) parts.push(`--data-binary ${quote(`@./${request.file.name}`)}`);
  return parts.join(" \\\n  ");
}

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const urlOf = (request) => new URL(request.path, document.baseURI).href;

function headersOf({ json, type = json && JSON_TYPE, accept }) {
  return { ...(type && { "Content-Type": type }), ...(accept && { Accept: accept }) };
}

// A JavaScript number holds 15 digits. Longer integers stay text, which the service also reads.
function parse(text) {
  const isLong = (value, source) => /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source } = {}) => (isLong(value, source) ? source : value));
}

async function refusalOf(response) {
  const isOurs = response.headers.get("Content-Type") === JSON_TYPE; // A proxy may answer in HTML.
  const fallback = [{ loc: [], msg: `The server answered ${response.status}` }];
  return new Refusal(response.status, isOurs ? (await response.json()).detail : fallback);
}

function describe({ loc, msg }) {
  const steps = loc.filter((step, index) => index > 0 || !["body", "query", "header"].includes(step));
  const place =
    steps[0] === "records" && steps.length > 1 ? [`row ${steps[1] + 1}`, ...steps.slice(2)] : steps;
  return place.length ? `${place.join(", ")}: ${msg}` : msg;
}
