// Command webassets fetches the browser libraries that the gateway's web console embeds. It takes the packages that
// scripts/web/package-lock.json pins from npm's registry, or from the one in npm_config_registry, and needs no Node.
// Run it from the repository's root.
//
//	webassets           brings the libraries and their licences up to date
//	webassets -web=no   removes them, for a build without
//	webassets -types    brings their typings up to date, for tsc
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
)

const (
	lockFile       = "scripts/web/package-lock.json"
	publicRegistry = "https://registry.npmjs.org"
)

// libraries is what the gateway embeds. The player's bundle contains solid-js, which is fetched for its licence.
var libraries = folder{"internal/gateway/web/static/npm", []source{
	{"@xterm/xterm", []string{"lib/xterm.js", "css/xterm.css"}},
	{"@xterm/addon-fit", []string{"lib/addon-fit.js"}},
	{"asciinema-player", []string{"dist/bundle/asciinema-player.min.js", "dist/bundle/asciinema-player.css"}},
	{"solid-js", nil},
}}

// typings is what scripts/web/tsconfig.json reads.
var typings = folder{".tools/web-types", []source{
	{"@xterm/xterm", []string{"typings/xterm.d.ts"}},
	{"@xterm/addon-fit", []string{"typings/addon-fit.d.ts"}},
	{"asciinema-player", []string{"index.d.ts"}},
}}

const advice = `The web console's terminal and player come from npm. To use another registry, set npm_config_registry.
To build without them, add WEB=no, as in "make build WEB=no" or "docker build --build-arg WEB=no".`

func main() {
	web := flag.String("web", "yes", "whether the build has the libraries: yes or no")
	types := flag.Bool("types", false, "fetch the typings instead")
	flag.Parse()
	if err := run(*web, *types); err != nil {
		fmt.Fprintln(os.Stderr, "webassets:", err)
		os.Exit(1)
	}
}

func run(web string, types bool) error {
	registry := cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"), publicRegistry)
	switch {
	case types:
		return typings.update(registry)
	case web == "no":
		return libraries.replace(nil)
	case web != "yes":
		return errors.New("WEB must be yes or no")
	}
	if err := libraries.update(registry); err != nil {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	return nil
}
