// The globals that the libraries' bundles define. `make lint-web` fetches the typings.
import type * as fit from "@xterm/addon-fit";
import type * as xterm from "@xterm/xterm";
import type * as player from "asciinema-player";

declare global {
  const Terminal: typeof xterm.Terminal;
  type Terminal = xterm.Terminal;

  const FitAddon: typeof fit;
  namespace FitAddon {
    type FitAddon = fit.FitAddon;
  }

  const AsciinemaPlayer: typeof player;
  namespace AsciinemaPlayer {
    type Options = player.Options;
    type Player = player.Player;
  }
}
