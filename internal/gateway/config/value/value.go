// Package value has the types of the configuration's values. Each parses a value's text, so that it means the
// same quoted or not and 022 is never octal, and names the line in its errors.
package value

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"
)

func badValue(node *yaml.Node, want string) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: expected %s", node.Line, want)
	}
	return fmt.Errorf("line %d: %.40q is not %s", node.Line, node.Value, want)
}

// Number is a whole number.
type Number uint64

// UnmarshalYAML implements [yaml.Unmarshaler].
func (n *Number) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.ParseUint(node.Value, 10, 64)
	if err != nil {
		return badValue(node, "a whole number")
	}
	*n = Number(value)
	return nil
}

// Port is a TCP port.
type Port int

// UnmarshalYAML implements [yaml.Unmarshaler].
func (p *Port) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.ParseUint(node.Value, 10, 16)
	if err != nil || value == 0 {
		return badValue(node, "a port from 1 to 65535")
	}
	*p = Port(value)
	return nil
}

// Paths is one file's path, or a list of them. An empty path stands for none.
type Paths []string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (p *Paths) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode((*[]string)(p))
	}
	if node.Kind != yaml.ScalarNode {
		return badValue(node, "a path, or a list of paths")
	}
	if node.Value != "" {
		*p = Paths{node.Value}
	}
	return nil
}

// Duration is a time such as 30s.
type Duration time.Duration

// UnmarshalYAML implements [yaml.Unmarshaler].
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	value, err := time.ParseDuration(node.Value)
	if err != nil || value < 0 {
		return badValue(node, "a duration such as 30s")
	}
	*d = Duration(value)
	return nil
}

// String leaves out the units that are zero at the end.
func (d Duration) String() string { return zeroUnits.ReplaceAllString(time.Duration(d).String(), "$1") }

var zeroUnits = regexp.MustCompile(`([hm])(0m)?0s$`)

// Bytes is an amount such as 512MiB.
type Bytes int64

var bytesPattern = regexp.MustCompile(`^(\d{1,7}) ?([MG])iB?$`)

// UnmarshalYAML implements [yaml.Unmarshaler].
func (b *Bytes) UnmarshalYAML(node *yaml.Node) error {
	parts := bytesPattern.FindStringSubmatch(node.Value)
	if parts == nil {
		return badValue(node, "a size such as 512MiB or 2GiB")
	}
	count, _ := strconv.ParseInt(parts[1], 10, 64) // The pattern admits only what parses.
	*b = Bytes(count << 20)
	if parts[2] == "G" {
		*b <<= 10
	}
	return nil
}

// Expiry is the moment at which a user or a rule stops counting. Its zero value is never.
type Expiry struct{ At time.Time }

// UnmarshalYAML implements [yaml.Unmarshaler]. A date stands for its start in UTC, so that all
// replicas agree whatever their time zones.
func (e *Expiry) UnmarshalYAML(node *yaml.Node) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		at, err := time.Parse(layout, node.Value)
		if err == nil && !at.IsZero() {
			e.At = at
			return nil
		}
	}
	return badValue(node, "a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z")
}

// Passed reports whether the moment has come.
func (e Expiry) Passed(now time.Time) bool { return !e.At.IsZero() && !now.Before(e.At) }

func (e Expiry) String() string { return e.At.UTC().Format(time.RFC3339) }
