/**
 * Returns a terminal for hostile output. It has no add-on for links or the clipboard.
 * @param {HTMLElement} parent
 * @param {{disableStdin?: boolean}} [options]
 */
export function openScreen(parent, options) {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
    fontSize: 14,
    scrollback: 5000,
    theme: { background: "#121314" },
    logLevel: "off",
    ...options,
  });
  // xterm.js has links built in.
  terminal.parser.registerOscHandler(8, () => true);
  // It would repeat these two thousand million times if it were told to.
  for (const final of "bILMSTZ") {
    terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > 2000);
  }
  terminal.open(parent);
  return terminal;
}
