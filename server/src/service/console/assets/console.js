// @ts-check
// Conveniences only: every page works without this script.
"use strict";

const REFRESH_MILLISECONDS = 5000;
const RESUBMIT_MILLISECONDS = 10000;
const root = document.documentElement;

// Before the first paint, so that the other theme never flashes.
root.dataset.theme = localStorage.getItem("theme") ?? "system";

/** @returns {void} */
function signInFromLink() {
  const link = document.querySelector("#sign-in input");
  if (link instanceof HTMLInputElement && /^#[0-9a-f]{64}$/.test(location.hash)) {
    link.value = location.hash;
    history.replaceState(null, "", location.pathname + location.search);
    link.form?.submit();
  }
}

/** @param {HTMLElement} button @returns {void} */
function offerThemes(button) {
  const themes = ["system", "light", "dark"];
  const label = () => (button.textContent = `Theme: ${root.dataset.theme}`);
  button.addEventListener("click", () => {
    root.dataset.theme = themes[(themes.indexOf(root.dataset.theme ?? "") + 1) % themes.length];
    localStorage.setItem("theme", root.dataset.theme);
    label();
  });
  label();
  button.hidden = false;
}

/** Applies a filter as soon as it is chosen, and keeps the keyboard's place.
 * @param {Event} event @returns {void} */
function applyFilter({ target }) {
  const isControl = target instanceof HTMLSelectElement || target instanceof HTMLInputElement;
  if (isControl && target.matches("[data-filters] :is(select, [type=checkbox])")) {
    sessionStorage.setItem("focus", target.name);
    target.form?.requestSubmit();
  }
}

/** Ignores a double click's second submission. A form works again later, in case the first was lost.
 * @param {SubmitEvent} event @returns {void} */
function preventResubmission(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), RESUBMIT_MILLISECONDS);
}

/** The back/forward cache keeps the values that were last chosen, beside the content of the earlier ones.
 * @param {PageTransitionEvent} event @returns {void} */
function resetForms({ persisted }) {
  for (const form of persisted ? document.forms : []) {
    form.reset();
    form.ariaBusy = null;
  }
}

/** @param {string} selector @returns {boolean} */
function focusOn(selector) {
  const control = document.querySelector(selector);
  if (control instanceof HTMLElement) control.focus();
  return control !== null;
}

/** Brings the live parts up to date, except one that someone is using.
 * @returns {void} */
function refresh() {
  if (document.hidden) return void setTimeout(refresh, REFRESH_MILLISECONDS);
  const request = new XMLHttpRequest();
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = 4 * REFRESH_MILLISECONDS;
  request.addEventListener("loadend", () => {
    const parts = [...document.querySelectorAll("[data-live]")];
    const fresh = [...(request.responseXML?.querySelectorAll("[data-live]") ?? [])];
    // The session has ended, or the page has other parts now.
    if (request.status === 403 || (request.status === 200 && fresh.length !== parts.length)) {
      return location.reload();
    }
    root.classList.toggle("offline", request.status !== 200);
    fresh.forEach((part, index) => {
      const old = parts[index];
      if (old.querySelector(":popover-open, details[open]") || old.isEqualNode(part)) return;
      const focused = [...old.querySelectorAll("a, button")].find((it) => it.matches(":focus"));
      old.replaceWith(part);
      const twin = [...part.querySelectorAll("a, button")].find((it) => it.textContent === focused?.textContent);
      if (twin instanceof HTMLElement) twin.focus();
    });
    setTimeout(refresh, REFRESH_MILLISECONDS);
  });
  request.send();
}

addEventListener("hashchange", signInFromLink);
addEventListener("change", applyFilter);
addEventListener("submit", preventResubmission);
addEventListener("pageshow", resetForms);
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement;
  if (event.key === "/" && !isTyping && focusOn("[type=search]")) event.preventDefault();
});
addEventListener("DOMContentLoaded", () => {
  signInFromLink();
  const theme = document.getElementById("theme");
  if (theme) offerThemes(theme);
  const name = sessionStorage.getItem("focus");
  sessionStorage.removeItem("focus");
  if (name) focusOn(`[data-filters] [name="${CSS.escape(name)}"]`);
  if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MILLISECONDS);
});
