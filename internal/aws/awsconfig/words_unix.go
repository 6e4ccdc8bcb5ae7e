//go:build unix

package awsconfig

import "github.com/ssm-proxy/ssm-proxy/internal/safetext"

func splitCommand(line string) (words []string, ok bool) { return safetext.SplitWords(line) }
