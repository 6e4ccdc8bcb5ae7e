// What every page does.
import { ask, textOf } from "./page.js";

/** The gateway writes times in the zone that this cookie names. */
function keepZone() {
  const cookie = `__Host-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const isKept = () => document.cookie.split("; ").includes(cookie);
  if (isKept()) return;
  // biome-ignore lint/suspicious/noDocumentCookie: Not every browser in use has the Cookie Store API.
  document.cookie = `${cookie}; Path=/; Secure; SameSite=Lax; Max-Age=31536000`;
  if (isKept() && document.body.dataset.reloadable !== undefined) location.reload();
}

/** Shows that the next page is on its way, and keeps a form from being sent twice. */
function showLoading() {
  const { body } = document;
  document.addEventListener("submit", (event) => {
    const isPost = event.target instanceof HTMLFormElement && event.target.method === "post";
    if (isPost && body.ariaBusy) event.preventDefault();
    body.ariaBusy = "true";
  });
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href]:not([data-download], .skip)");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) body.ariaBusy = "true";
  });
  const done = () => {
    body.ariaBusy = null;
  };
  addEventListener("pageshow", done);
  addEventListener("keydown", (event) => event.key === "Escape" && done());
}

function offerCopies() {
  document.addEventListener("click", async ({ target }) => {
    const code = target instanceof HTMLElement && target.matches("[data-copy]") && target.previousElementSibling;
    if (!code) return;
    try {
      await navigator.clipboard.writeText(code.textContent ?? "");
      target.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(code);
      target.textContent = "Selected";
    }
    setTimeout(() => {
      target.textContent = "Copy";
    }, 1500);
  });
}

/** @param {HTMLElement} part one that takes a while, and that the gateway has rendered */
async function load(part) {
  try {
    part.innerHTML = await (await ask(part.dataset.load ?? "")).text();
  } catch (error) {
    const note = Object.assign(document.createElement("p"), { className: "note problem", role: "alert" });
    note.textContent = `The records could not be checked: ${textOf(error)}`;
    part.replaceChildren(note);
  }
}

/** A link's token is in the fragment. The page that asked for the sign-in may be in another tab. */
function prepareSignIn() {
  const wanted = document.querySelector("[data-signin]");
  if (wanted instanceof HTMLElement) {
    localStorage.setItem("next", JSON.stringify({ path: wanted.dataset.signin, at: Date.now() }));
  }
  const form = document.forms.namedItem("link");
  if (!form) return;
  const takeToken = () => {
    form.token.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
  };
  takeToken();
  addEventListener("hashchange", takeToken);
  const next = JSON.parse(localStorage.getItem("next") ?? "{}");
  if (Date.now() - next.at < 600_000) form.next.value = next.path;
  form.addEventListener("submit", () => localStorage.removeItem("next"));
}

keepZone();
showLoading();
offerCopies();
prepareSignIn();
for (const part of document.querySelectorAll("[data-load]")) {
  if (part instanceof HTMLElement) load(part);
}
