// What the pages' scripts share.

/**
 * Returns an element that the page must have.
 * @param {string} id
 */
export function element(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * Sets the page's line of status.
 * @param {string} text
 * @param {boolean} [isProblem]
 */
export function say(text, isProblem = false) {
  element("status").textContent = text;
  element("status").classList.toggle("problem", isProblem);
}

/**
 * Fetches from the gateway, and fails with its own words.
 * @param {string} address
 * @param {RequestInit} [options]
 */
export async function ask(address, options) {
  const response = await fetch(address, { ...options, headers: { Accept: "text/plain" } }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isOurs ? await response.text() : `The gateway answered with status ${response.status}.`);
}

/** @param {unknown} error */
export function textOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @typedef {{columns: number, rows: number, output: string}} Screen */
/** @typedef {{html?: string, screen?: Screen, end?: string, again?: boolean}} Message */

/**
 * Opens a websocket. Its end is the gateway's last message, or else one that says that it was lost.
 * @param {string} path
 * @param {(message: Message | Uint8Array) => void} receive
 * @returns {{socket: WebSocket, ended: Promise<Message>}}
 */
export function connect(path, receive) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
  socket.binaryType = "arraybuffer";
  /** @type {Promise<Message>} */
  const ended = new Promise((resolve) => {
    let wasOpen = false;
    socket.onopen = () => {
      wasOpen = true;
    };
    socket.onmessage = ({ data }) => {
      /** @type {Message | Uint8Array} */
      const message = typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
      if ("end" in message) resolve(message);
      else receive(message);
    };
    socket.onclose = async () => {
      if (wasOpen) resolve({ end: "The connection to the gateway was lost.", again: true });
      else resolve(await whyRefused());
    };
  });
  return { socket, ended };
}

/**
 * A browser hides why a websocket was refused, so this asks for the page again.
 * @returns {Promise<Message>}
 */
async function whyRefused() {
  const response = await fetch(location.href, { headers: { Accept: "text/plain" } }).catch(() => null);
  if (response && [401, 403, 404].includes(response.status)) return { end: await response.text() };
  if (!response?.ok) return { end: "The gateway does not answer.", again: true };
  const causes = "You may have too many open, a proxy may not pass them, or this may not be the console's own address.";
  return { end: `The websocket was refused. ${causes}`, again: true };
}

/**
 * Keeps a websocket open for as long as another try may work, and returns why it has ended.
 * @param {string} path
 * @param {(message: Message) => void} receive
 * @param {{onLost: (why: string) => void, signal?: AbortSignal}} options
 */
export async function follow(path, receive, { onLost, signal }) {
  for (let pause = 500; !signal?.aborted; pause = Math.min(2 * pause, 10_000)) {
    const { socket, ended } = connect(path, (message) => {
      pause = 500;
      if (!(message instanceof Uint8Array) && !signal?.aborted) receive(message);
    });
    signal?.addEventListener("abort", () => socket.close());
    const { end = "", again } = await ended;
    if (!again || signal?.aborted) return end;
    onLost(`${end} Trying again…`);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  return "";
}
