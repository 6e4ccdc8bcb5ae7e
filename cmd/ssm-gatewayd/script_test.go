package main

import (
	"os"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/script"
)

func TestMain(m *testing.M) {
	if os.Getenv(script.RunMain) != "" {
		main()
		return
	}
	m.Run()
}

func TestScripts(t *testing.T) { script.Run(t, "ssm-gatewayd", nil) }
