//go:build manual

package main

import "github.com/ssm-proxy/ssm-proxy/internal/manual"

// With this tag, the program writes its man pages and completions instead of running.
func init() { manual.Main(newRootCommand()) }
