// Tells the user when the service cannot be reached or wants a key.

import { explain, hasKey, setKey } from "./api.js";
import { $ } from "./dom.js";

const [card, message, form, key] = ["#connection", "#connection .error", "#key-form", "#key"].map($);

export const isAskingForKey = () => !form.hidden;

/** An empty text takes the message away. Repeating one is silent to a screen reader. */
export function showTrouble(text) {
  if (isAskingForKey()) return;
  card.hidden = !text;
  if (message.textContent !== text) message.textContent = text;
}

/** Any request may be the first to learn that the key has changed. */
export function askForKey() {
  if (isAskingForKey()) return;
  showTrouble(hasKey() ? "The server refused that key." : "This server needs an API key.");
  form.hidden = false;
  key.select();
}

export function showFailure(error) {
  if (error.wantsKey) return askForKey();
  showTrouble(
    error.status ? explain(error) : `The server is not answering (${error.message}). Trying again…`,
  );
}

export function onKey(retry) {
  form.onsubmit = (event) => {
    event.preventDefault();
    setKey(key.value);
    form.hidden = true;
    showTrouble("");
    retry();
  };
}
