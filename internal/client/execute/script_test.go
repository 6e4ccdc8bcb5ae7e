package execute

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAScriptAsPeopleSaveItIsReadOrRefusedWithItsCause(t *testing.T) {
	for content, want := range map[string]string{
		"echo":                               `["/bin/sh"]`,
		"\ufeff#!/bin/bash\n":                `["/bin/bash"]`,
		"\xff\xfe#\x00!\x00/\x00a\x00\n\x00": `["/a"]`,
		"#! /usr/bin/env -S a b \n":          `["/usr/bin/env" "-S a b"]`,
		"#!/bin/sh\nexit\n\x00\r\n":          `["/bin/sh"]`,
		"#!/bin/sh\r\n":                      "CR in its line endings",
		"#!/bin/sh\ncd /srv\r\n":             "CR in its line endings",
		"cd /srv\rls\r":                      "CR in its line endings",
		"\x7fELF\x00":                        "is not a script",
		"\n":                                 "is empty",
	} {
		file := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		read, err := readScript(file, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q", read.interpreter)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s", content, got)
		}
	}
}
