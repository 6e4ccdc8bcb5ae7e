import { ask, element, follow, say, textOf } from "./page.js";
import { openScreen } from "./screen.js";

/** @typedef {[number, string, string]} CastEvent */
/**
 * @typedef {import("./page.js").Screen &
 *   {number: number, is_last: boolean, start: number, events: CastEvent[], problem: string}} Reel
 */

const screen = element("screen");
const earlier = element("earlier");
const later = element("later");
let showing = new AbortController();

/** Ends whatever is shown, and returns the signal that will end what comes next. */
function clear() {
  showing.abort();
  showing = new AbortController();
  earlier.hidden = later.hidden = true;
  return showing.signal;
}

/** @param {number} second */
function clock(second) {
  return `${Math.floor(second / 60)}:${String(Math.floor(second % 60)).padStart(2, "0")}`;
}

/** @param {{reel: string} | {t: string}} where a reel's number, or one of its seconds */
async function play(where) {
  const signal = clear();
  say("Loading…");
  try {
    const response = await ask(screen.dataset.reel ?? "", { method: "POST", body: new URLSearchParams(where), signal });
    /** @type {Reel} */
    const reel = await response.json();
    if (!signal.aborted) show(reel, "t" in where ? Number(where.t) || 0 : 0, signal);
  } catch (error) {
    if (!signal.aborted) say(textOf(error), true);
  }
}

/**
 * @param {Reel} reel
 * @param {number} second at which to stop and wait, or 0 to play from the reel's start
 * @param {AbortSignal} signal
 */
function show(reel, second, signal) {
  const events = reel.events.map(([at, code, data]) => [at - reel.start, code, data]);
  const data = [{ version: 2, width: reel.columns, height: reel.rows }, [0, "o", reel.output], ...events];
  screen.classList.add("playing");
  const player = AsciinemaPlayer.create({ data }, screen, { autoPlay: !second, fit: "both", controls: true });
  signal.addEventListener("abort", () => player.dispose());
  // Text comes in several events, of which a hit names the first.
  if (second) player.seek(second - reel.start + 0.01);
  let hasPlayed = false;
  player.addEventListener("playing", () => {
    hasPlayed = true;
  });
  const next = () => play({ reel: String(reel.number + 1) });
  player.addEventListener("ended", () => hasPlayed && !reel.is_last && next());
  earlier.onclick = () => play({ reel: String(reel.number - 1) });
  later.onclick = next;
  earlier.hidden = reel.number === 0;
  later.hidden = reel.is_last;

  const lines = [second ? `Paused at ${clock(second)}.` : ""];
  if (reel.number > 0 || !reel.is_last) {
    const end = reel.events.at(-1)?.[0] ?? reel.start;
    lines.push(`This is a long recording. Part ${reel.number + 1} is from ${clock(reel.start)} to ${clock(end)}.`);
    if (reel.start > 0) lines.push("The player counts from the start of the part.");
  }
  if (reel.events.length === 0) lines.push("The session printed nothing.");
  say(reel.problem || lines.join(" ").trim(), reel.problem !== "");
  player.addEventListener("play", () => reel.problem || say(lines.slice(1).join(" ")));
}

async function watch() {
  const signal = clear();
  say("Waiting for the session's replica…");
  screen.classList.remove("playing");
  const terminal = openScreen(screen, { disableStdin: true });
  terminal.attachCustomKeyEventHandler(() => false);
  signal.addEventListener("abort", () => terminal.dispose());
  let isAfresh = true;
  const end = await follow(
    screen.dataset.socket ?? "",
    ({ screen: now }) => {
      if (!now) return;
      if (isAfresh) say("Watching.");
      // The terminal draws later, so the size must wait for its turn too.
      terminal.write(isAfresh ? "\x1bc" : "", () => terminal.resize(now.columns, now.rows));
      terminal.write(now.output);
      isAfresh = false;
    },
    {
      signal,
      onLost: (why) => {
        isAfresh = true;
        say(why, true);
      },
    },
  );
  if (!signal.aborted) say(end, end !== "The session has ended.");
}

const start = () => play({ t: new URLSearchParams(location.search).get("t") ?? "0" });
if (document.getElementById("watch")) {
  element("watch").onclick = watch;
  element("play").onclick = start;
} else {
  start();
}
