package main

import (
	"flag"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/tunnels"
	"github.com/ssm-proxy/ssm-proxy/internal/manual"
)

var update = flag.Bool("update", false, "rewrite the generated tables of docs/reference.md")

func TestReference(t *testing.T) {
	tables, err := manual.Keys{Repository: "../..", Defaults: tunnels.FileKeys{}}.Tables()
	if err != nil {
		t.Fatal(err)
	}
	root := newRootCommand()
	tables["commands"], tables["global flags"] = manual.Commands(root.Commands()), manual.GlobalFlags(root)
	if err := manual.Sync("../../docs/reference.md", tables, *update); err != nil {
		t.Error(err)
	}
}
