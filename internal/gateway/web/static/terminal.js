import { connect, element, say } from "./page.js";
import { openScreen } from "./screen.js";

const button = element("connect");
const screen = element("screen");
const terminal = openScreen(screen);
const fit = new FitAddon.FitAddon();
terminal.loadAddon(fit);
new ResizeObserver(() => fit.fit()).observe(screen);

// More than this could wait, unread, ahead of the messages that let output flow.
const maxPaste = 1 << 20;
const maxMessage = 16 << 10;

/** @type {WebSocket | undefined} */
let open;

/** @param {string | Uint8Array<ArrayBuffer>} message */
function send(message) {
  if (open?.readyState === WebSocket.OPEN) open.send(message);
}

/** @param {Uint8Array<ArrayBuffer>} bytes */
function type(bytes) {
  if (bytes.length > maxPaste) {
    say("Nothing was pasted: that is over 1 MiB. Copy it as a file.", true);
    return;
  }
  if (open && element("status").classList.contains("problem")) say("Connected.");
  for (let at = 0; at < bytes.length; at += maxMessage) send(bytes.subarray(at, at + maxMessage));
}

const size = () => ({ columns: terminal.cols, rows: terminal.rows });
terminal.onData((text) => type(new TextEncoder().encode(text)));
terminal.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
terminal.onResize(() => send(JSON.stringify(size())));
terminal.attachCustomKeyEventHandler((event) => {
  // The terminal takes Tab and Escape, so the keyboard needs another way out.
  if (event.key !== "F6" || !event.ctrlKey || !event.shiftKey) return true;
  event.preventDefault();
  document.querySelector("a")?.focus();
  return false;
});
addEventListener("beforeunload", (event) => {
  if (!open) return;
  event.preventDefault();
  document.body.ariaBusy = null;
});

button.addEventListener("click", async () => {
  button.hidden = true;
  say("Connecting…");
  terminal.reset();
  fit.fit();
  terminal.focus();
  let hasOutput = false;
  const { columns, rows } = size();
  const { socket, ended } = connect(`${screen.dataset.socket}&columns=${columns}&rows=${rows}`, (output) => {
    if (!(output instanceof Uint8Array)) return;
    terminal.write(output, () => open === socket && send(JSON.stringify({ shown: output.length })));
    if (hasOutput) return;
    hasOutput = true;
    say("Connected.");
    send(JSON.stringify(size()));
  });
  open = socket;
  const { end = "" } = await ended;
  open = undefined;
  say(end, end !== "The session has ended.");
  button.hidden = false;
  button.textContent = "Connect again";
  element("status").focus();
});
