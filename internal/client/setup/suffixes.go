package setup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// placesRecord lists the routes files that setup has written, wherever they are.
const placesRecord = "setups.json"

// remember lets other commands find our file, even if it is not beside ssh's own.
func (s *Setup) remember(ctx context.Context) error {
	unlock := s.State.Lock(ctx, placesRecord)
	defer unlock()
	places, _ := statedir.Load[[]string](s.State, placesRecord)
	if slices.Contains(places, s.routesPath()) {
		return nil
	}
	err := statedir.Save(s.State, placesRecord, append(places, s.routesPath()))
	if err == nil || slices.Contains(routesFiles(s.State), s.routesPath()) {
		return nil
	}
	return &hint.Error{
		Problem: fmt.Sprintf("nothing was set up, since the other commands would not learn where ssh goes: %v", err),
		Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
	}
}

// routesFiles returns every place where setup may have written.
func routesFiles(state statedir.Dir) []string {
	places, _ := statedir.Load[[]string](state, placesRecord)
	// The first release kept no list, and its Include starts from this home too.
	if home, err := os.UserHomeDir(); err == nil {
		if path := filepath.Join(home, ".ssh", "ssm-proxy", "config"); !slices.Contains(places, path) {
			places = append(places, path)
		}
	}
	return places
}

// A Recorded is a block of some set-up.
type Recorded struct {
	Block
	File string // of ours, which holds it
}

// AllBlocks returns the blocks of every set-up, in the order of their suffixes.
func AllBlocks(state statedir.Dir) ([]Recorded, error) {
	if _, err := statedir.Load[[]string](state, placesRecord); err != nil && openssh.Exists(state.Path(placesRecord)) {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot tell what has been set up: %v", err),
			Hint:    "Run `ssm-proxy setup --refresh`, and again with each --ssh-config that you use.",
		}
	}
	var all []Recorded
	for _, path := range routesFiles(state) {
		blocks, err := readBlocks(path)
		if err != nil {
			return nil, err
		}
		for _, block := range blocks {
			all = append(all, Recorded{block, path})
		}
	}
	slices.SortStableFunc(all, func(a, b Recorded) int { return strings.Compare(a.Suffix, b.Suffix) })
	return all, nil
}

// Suffixes returns the suffixes that are set up, in order. It is for suggestions, so a damaged set-up has none.
func Suffixes(state statedir.Dir) (suffixes []string) {
	blocks, _ := AllBlocks(state)
	for _, block := range blocks {
		if block.Suffix != "" {
			suffixes = append(suffixes, block.Suffix)
		}
	}
	return slices.Compact(suffixes)
}

// OtherConfigs returns the ssh configurations that have been set up, other than ssh's own.
func OtherConfigs(state statedir.Dir) (configs []string) {
	for _, path := range routesFiles(state) {
		// The commands for aliases name the configuration that they are for.
		aliases, _ := readIfAny(filepath.Join(filepath.Dir(path), aliasesName))
		for line := range strings.Lines(aliases) {
			directive := openssh.ParseDirective(line)
			at := slices.IndexFunc(directive.Words, func(word string) bool { return strings.HasPrefix(word, configFlag) })
			if directive.Name == "proxycommand" && at >= 0 {
				configs = append(configs, strings.ReplaceAll(strings.TrimPrefix(directive.Words[at], configFlag), "%%", "%"))
				break
			}
		}
	}
	return configs
}

// configFlag tells our commands which configuration has started them.
const configFlag = "--ssh-config="
