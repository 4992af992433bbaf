// Says which condition to change when no sample can be drawn.

import { explain, send } from "./api.js";
import { RESTRICT, asFields, limitsOf } from "./conditions.js";

// From here on the service's budget of draws grows with the rows, so more rows would fare the same.
const TRIAL_ROWS = 1000;

/** It marks the rows that are to blame. The service names a column or a rule where it can. */
export async function advise(error, model, conditions, request, signal) {
  const [{ loc, msg, type }] = error.problems ?? [{ loc: [] }];
  const [, field, key] = loc;
  if (!["given", "rules"].includes(field)) return explain(error);
  const works = (changes) => canDraw({ ...conditions, ...changes }, request, signal);
  const blamed = key === undefined ? await culprits(conditions, works) : named(conditions, field, key);
  const isFreed = conditions.restrict && (await works({ restrict: false }));
  if (!signal.aborted) for (const { node } of blamed) node.classList.add("odd");
  const quoted = (clauses, joint) => clauses.map(({ text }) => `“${text}”`).join(joint);
  const untick = isFreed ? `, or untick “${RESTRICT}”` : "";
  if (type !== "too_rare") {
    const limits = limitsOf(model.columns.find(({ name }) => name === key) ?? {});
    const cause = limits && /no such value/.test(msg) ? `in training it ran from ${limits}` : msg;
    return `${quoted(blamed, " and ")}: ${cause}. Change or remove that${untick}.`;
  }
  const change = blamed.length
    ? `Loosen or remove ${quoted(blamed, " or ")}`
    : "Remove some of the conditions";
  const facts = factsAbout(blamed.length ? blamed : conditions.clauses, model);
  return [`Too few records, if any, meet these conditions. ${change}${untick}.`, ...facts].join(" ");
}

function named({ clauses }, field, key) {
  if (field === "rules") return [clauses.filter(({ rule }) => rule)[key]];
  return clauses.filter(({ rule, columns }) => !rule && columns[0] === key);
}

/** The clauses without which the rest can be drawn. */
async function culprits({ clauses }, works) {
  const found = [];
  for (const clause of clauses) {
    if (await works({ clauses: clauses.filter((other) => other !== clause) })) found.push(clause);
  }
  return found;
}

function canDraw(conditions, { model, n, seed }, signal) {
  const json = { model, n: Math.min(n, TRIAL_ROWS), seed, ...asFields(conditions) };
  return send({ path: "sample", json }, signal).then(Boolean, () => false);
}

/** The ranges of their columns, and the relations between those. */
function factsAbout(clauses, { columns, relations }) {
  const names = new Set(clauses.flatMap((clause) => clause.columns));
  const ranges = columns.filter((column) => names.has(column.name) && limitsOf(column));
  const linking = relations.filter(
    (relation) => relation.columns.filter((name) => names.has(name)).length > 1,
  );
  return [
    ...ranges.map((column) => `In training, ${column.name} ran from ${limitsOf(column)}.`),
    ...linking.map(({ text }) => `The model found the rule “${text}”.`),
  ];
}
