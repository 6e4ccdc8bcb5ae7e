package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARelativePathWithTwoMeaningsIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		file, path string
		folders    []string
		refused    bool
	}{
		"a first start in the file's folder": {file: "gateway.yaml", path: "state"},
		"the same, by a longer way":          {file: "etc/../gateway.yaml", path: "state", folders: []string{"etc"}},
		"a whole path":                       {file: "etc/gateway.yaml", path: filepath.Join(t.TempDir(), "state")},
		"a service's own working folder":     {file: "etc/gateway.yaml", path: "state", folders: []string{"etc", "state"}},
		"a first start elsewhere": {
			file: "etc/gateway.yaml", path: "state", folders: []string{"etc"}, refused: true,
		},
		"only beside the file": {
			file: "etc/gateway.yaml", path: "state", folders: []string{"etc/state"}, refused: true,
		},
		"in both places": {
			file: "etc/gateway.yaml", path: "state", folders: []string{"etc/state", "state"}, refused: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for _, folder := range test.folders {
				if err := os.MkdirAll(folder, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			err := File{Path: test.file}.CheckRelative("state_dir", test.path)
			if (err != nil) != test.refused || err != nil && !strings.Contains(err.Error(), filepath.Join("etc", "state")) {
				t.Errorf("got %v; want refused: %v", err, test.refused)
			}
		})
	}
}
