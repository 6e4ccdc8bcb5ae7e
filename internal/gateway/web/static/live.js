import { element, follow, say } from "./page.js";

const table = element("live");

/** @param {string} why */
function markStale(why) {
  table.classList.add("stale");
  say(why, true);
}

const end = await follow(
  `/live/socket${location.search}`,
  ({ html = "" }) => {
    const focused = table.contains(document.activeElement) && document.activeElement?.id;
    table.innerHTML = html; // The gateway has rendered it, as it did the page.
    table.classList.remove("stale");
    if (focused) document.getElementById(focused)?.focus();
    say("Updates by itself.");
  },
  { onLost: markStale },
);
markStale(end);
