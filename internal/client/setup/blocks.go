// Package setup writes ssh's configuration, and takes it out again.
package setup

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

// A Block is the route for one family of host names.
type Block struct {
	// Suffix selects *.SUFFIX.ssm. Without one, the block is for ids and all other names.
	Suffix string        `json:"suffix"`
	Route  openssh.Route `json:"route"`
	// Reuse asks for connections to be kept.
	Reuse bool `json:"reuse,omitempty"`
	// FromProfile marks one of the blocks that were made for all profiles at once.
	FromProfile bool `json:"from_profile,omitempty"`
}

// Flag returns the value that the block gives a global flag, or nothing.
func (b Block) Flag(name string) string {
	for _, flag := range b.Route.Flags {
		if value, ok := strings.CutPrefix(flag, "--"+name+"="); ok {
			return value
		}
	}
	return ""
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

// continuationPrefix starts each further line of a record, for an ssh before 7.8, which reads only short ones.
const continuationPrefix = "# "

func recordLines(blocks []Block, longestLine int) ([]string, error) {
	encoded, err := json.Marshal(record{recordVersion, blocks})
	charactersPerLine := (longestLine - len(recordPrefix)) / utf8.UTFMax
	var lines []string
	prefix := recordPrefix
	for part := range slices.Chunk([]rune(string(encoded)), charactersPerLine) {
		lines = append(lines, prefix+string(part))
		prefix = continuationPrefix
	}
	return lines, err
}

func parseBlocks(content string) ([]Block, error) {
	_, last, _ := strings.Cut(content, "\n"+recordPrefix)
	last = strings.NewReplacer("\r\n"+continuationPrefix, "", "\n"+continuationPrefix, "").Replace(last)
	var stored record
	if json.NewDecoder(strings.NewReader(last)).Decode(&stored) != nil || stored.Version != recordVersion {
		return nil, errors.New("it was not written by this version of ssm-proxy")
	}
	return stored.Blocks, nil
}

func hasSuffix(blocks []Block, suffix string) bool {
	return slices.ContainsFunc(blocks, func(b Block) bool { return b.Suffix == suffix })
}

func without(blocks []Block, suffix string) []Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return b.Suffix == suffix })
}

// blockFor returns the block that routes one of our hosts.
func blockFor(blocks []Block, host string) Block {
	var general Block
	for _, block := range blocks {
		if block.Suffix == "" {
			general = block
		} else if strings.HasSuffix(host, "."+block.Suffix+".ssm") {
			return block
		}
	}
	return general
}

// sampleName is a name that the block routes.
func (b Block) sampleName() string { return strings.Replace("name."+b.Suffix+".ssm", "..", ".", 1) }
