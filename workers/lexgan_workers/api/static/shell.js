// The header and the sign-in form of every page.

import { sendRequest, sleep, tokenEvents } from "./client.js";
import { createButton, createElement, getElement } from "./dom.js";
import { formatCount } from "./format.js";
import { buildViewUrl, readUrlParameters, replaceUrlParameters } from "./links.js";

const RETRY_DELAY_MS = 2000;
const NAVIGATION_LINKS = {
  flagged: ["Flagged", buildViewUrl("flagged")],
  anomalous: ["Anomalous", buildViewUrl("anomalous")],
  audit: ["Audit", buildViewUrl("audit")],
  history: ["History", buildViewUrl("history")],
  stats: ["Statistics", "stats"],
  preview: ["Try a text", buildViewUrl("preview")],
  docs: ["API", "docs"],
};

// Add the header, and return the user's name once the tab has a valid token. Until then, <main> stays hidden.
export async function startPage(linkName) {
  storeTokenFromUrl();
  addEventListener("hashchange", () => storeTokenFromUrl() && location.reload());
  document.body.prepend(renderHeader(), renderSignInForm());
  tokenEvents.addEventListener("rejected", ({ detail: error }) => {
    showSignInForm(
      error.status === 403 ? `Sign in with another token: ${error.message}.` : "The token was not accepted.",
    );
  });
  const userName = await waitForUserName();
  getElement("user-name").textContent = userName;
  setSignedIn(true);
  markCurrentLink(linkName);
  return userName;
}

export const isSignedIn = () => getElement("sign-in").hidden;

export function markCurrentLink(linkName) {
  for (const name of Object.keys(NAVIGATION_LINKS)) {
    getElement(`${name}-link`).ariaCurrent = name === linkName ? "page" : null;
  }
  getElement(`${linkName}-link`).scrollIntoView({ block: "nearest" });
}

export function showPendingCounts(countsByView) {
  for (const [view, count] of Object.entries(countsByView)) {
    getElement(`${view}-link`)?.querySelector(".count").replaceChildren(formatCount(count));
  }
}

// Return whether the URL had a token that differs from the stored one.
function storeTokenFromUrl() {
  const { token, ...otherParameters } = readUrlParameters();
  if (!token) return false;
  replaceUrlParameters(otherParameters);
  const previousToken = sessionStorage.token;
  storeToken(token);
  return sessionStorage.token !== previousToken;
}

// Keep only visible ASCII characters, so the token is valid in a header.
function storeToken(token) {
  sessionStorage.token = token.replace(/[^!-~]/g, "");
}

// Signing in reloads the page, so this never returns without a valid token.
async function waitForUserName() {
  if (!sessionStorage.token) showSignInForm("");
  while (true) {
    try {
      if (sessionStorage.token) return (await sendRequest("v1/session")).user;
    } catch (error) {
      if (error.status !== 401) showSignInForm(`Retrying the sign-in: ${error.message}.`);
      else delete sessionStorage.token;
    }
    await sleep(RETRY_DELAY_MS);
  }
}

function setSignedIn(isTokenValid) {
  getElement("sign-in").hidden = isTokenValid;
  for (const element of document.querySelectorAll("main, footer, header nav, #account")) element.hidden = !isTokenValid;
}

function showSignInForm(message) {
  getElement("sign-in-error").textContent = message;
  if (!isSignedIn()) return;
  document.querySelector("dialog[open]")?.close();
  setSignedIn(false);
  getElement("token").focus();
}

function signOut() {
  tokenEvents.dispatchEvent(new Event("signout"));
  sessionStorage.clear();
  replaceUrlParameters({});
  location.reload();
}

function renderHeader() {
  const links = Object.entries(NAVIGATION_LINKS).map(([name, [label, href]]) => {
    return createElement("a", { id: `${name}-link`, href }, `${label} `, createElement("span", { className: "count" }));
  });
  const userName = createElement("span", { id: "user-name" });
  return createElement(
    "header",
    {},
    createElement("h1", {}, "lexgan"),
    createElement("nav", { ariaLabel: "Views", hidden: true }, ...links),
    createElement("div", { id: "account", hidden: true }, userName, createButton("Sign out", signOut)),
  );
}

function renderSignInForm() {
  const input = createElement("input", {
    id: "token",
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    storeToken(input.value);
    location.reload();
  };
  return createElement(
    "form",
    { id: "sign-in", className: "card", ariaLabel: "Sign in", hidden: true, onsubmit },
    createElement("h2", {}, "Sign in"),
    createElement("p", { className: "muted" }, "Enter the token that your administrator gave you."),
    createElement("label", { htmlFor: "token" }, "Token"),
    input,
    createElement("p", { id: "sign-in-error", className: "error", role: "alert" }),
    createElement("button", { className: "primary" }, "Sign in"),
  );
}
