// Dispatches key presses to their actions.

import { isSignedIn } from "./shell.js";

// Holding any other key acts once.
const REPEATING_KEYS = ["j", "k", "arrowdown", "arrowup"];
const TEXT_FIELD_SELECTOR = "input:not([type=checkbox]), textarea";

// Return the key's lower-case name. On a layout without Latin letters, return the letter at its position.
function getKeyName({ key = "", code }) {
  const isOtherScript = /^\p{L}$/u.test(key) && !/\p{Script=Latin}/u.test(key);
  return (isOtherScript ? code.replace("Key", "") : key).toLowerCase();
}

// Call the function in `actionsByKey` for each key pressed outside a text field or a dialog.
export function bindKeys(actionsByKey) {
  addEventListener("keydown", (event) => {
    const { repeat, target } = event;
    const keyName = getKeyName(event);
    if (repeat && keyName === "enter" && target.matches("button")) event.preventDefault();
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (hasModifier || event.isComposing || !isSignedIn() || document.querySelector("dialog[open]")) return;
    if (target.matches(TEXT_FIELD_SELECTOR)) {
      if (keyName !== "escape" && !(keyName === "enter" && target.matches("input"))) return;
      event.preventDefault(); // Escape would also clear a search field.
      target.blur();
    } else if (Object.hasOwn(actionsByKey, keyName) && !(keyName.startsWith("arrow") && usesArrowKeys(target))) {
      event.preventDefault();
      if (!repeat || REPEATING_KEYS.includes(keyName)) actionsByKey[keyName]();
    }
  });
}

// Arrow keys change a <select>, and scroll the story and the views that have no list.
const usesArrowKeys = (target) => target.matches("select, #story") || document.querySelector("#queue-view[hidden]");
