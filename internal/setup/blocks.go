// Package setup writes ssh's configuration, and takes it out again.
package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
)

// A Block is the route for one family of host names.
type Block struct {
	// Suffix selects *.SUFFIX.ssm. Without one, the block is for ids and all other names.
	Suffix string        `json:"suffix"`
	Route  openssh.Route `json:"route"`
	// Bound is whether profile and region are both fixed, so that a name means one machine.
	Bound bool `json:"bound"`
}

// Our file repeats its blocks in a last comment, from which a later run carries them over.
const (
	recordPrefix  = "# ssm-proxy setup record: "
	recordVersion = 1
)

type record struct {
	Version int     `json:"version"`
	Blocks  []Block `json:"blocks"`
}

func parseBlocks(content string) ([]Block, error) {
	_, last, _ := strings.Cut(content, "\n"+recordPrefix)
	var stored record
	if json.NewDecoder(strings.NewReader(last)).Decode(&stored) != nil || stored.Version != recordVersion {
		return nil, errors.New("it was not written by this version of ssm-proxy")
	}
	return stored.Blocks, nil
}

func without(blocks []Block, suffix string) []Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return b.Suffix == suffix })
}

// render writes the general block last, since ssh keeps the first value that it finds.
func render(blocks []Block, ssh openssh.Installation, program, sshDir string) (string, error) {
	blocks = slices.SortedFunc(slices.Values(blocks), func(a, b Block) int { return strings.Compare(b.Suffix, a.Suffix) })
	var persistence []openssh.Option
	if ssh.OS != "windows" {
		persistence = []openssh.Option{
			{Name: "ControlMaster", Value: "auto"},
			{Name: "ControlPath", Value: openssh.QuoteArgument(strings.ReplaceAll(sshDir, "%", "%%") + "/ssm-%C")},
			{Name: "ControlPersist", Value: "5m"},
		}
	}

	var text strings.Builder
	var err error
	write := func(hosts string, options []openssh.Option) {
		if len(options) > 0 {
			fmt.Fprintf(&text, "\nHost %s\n", hosts)
		}
		for _, option := range options {
			if strings.ContainsFunc(option.Value, unicode.IsControl) {
				err = fmt.Errorf("%s cannot hold a control character: %q", option.Name, option.Value)
			}
			fmt.Fprintf(&text, "    %s %s\n", option.Name, option.Value)
		}
	}
	text.WriteString("# Written by `ssm-proxy setup`, which overwrites any change made here.\n")
	for _, block := range blocks {
		options := block.Route.Options(ssh, program)
		if block.Bound {
			options = append(options, persistence...)
		}
		if block.Suffix != "" {
			write("*."+block.Suffix+".ssm", options)
			continue
		}
		write("i-* mi-* *.ssm", options)
		if !block.Bound {
			write("i-* mi-* !*.ssm", persistence)
		}
	}
	encoded, marshalErr := json.Marshal(record{recordVersion, blocks})
	return text.String() + "\n" + recordPrefix + string(encoded) + "\n", errors.Join(err, marshalErr)
}
