//go:build linux || darwin

package process

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheArgumentsOfThisProcess(t *testing.T) {
	if got := Arguments(os.Getpid()); !slices.Equal(got, os.Args) {
		t.Errorf("got %q, for a process run as %q", got, os.Args)
	}
}

func TestProcArgsKeepTheirBoundaries(t *testing.T) {
	const environment = "AWS_SECRET_ACCESS_KEY=secret\x00\x00\x00ptr_munge=\x00"
	want := []string{"ssh", "-F", "/Users/ann/My Files/config", "-o", "User ann", "", "web.ssm", "é\n", ""}
	for padding := range 8 {
		block := binary.NativeEndian.AppendUint32(nil, uint32(len(want)))
		block = append(block, "/usr/bin/ssh\x00"+strings.Repeat("\x00", padding)+strings.Join(want, "\x00")+"\x00"...)
		for _, whole := range [][]byte{block, slices.Concat(block, []byte(environment))} {
			if got := parseProcArgs(whole); !slices.Equal(got, want) {
				t.Errorf("%q gave %q", whole, got)
			}
		}
		for length := range len(block) {
			if got := parseProcArgs(block[:length]); got != nil {
				t.Errorf("%q, which is cut short, gave %q", block[:length], got)
			}
		}
	}
	if got := parseProcArgs([]byte("\xff\xff\xff\xff/bin/sh\x00sh\x00")); got != nil {
		t.Errorf("a count that is too large gave %q", got)
	}
}
