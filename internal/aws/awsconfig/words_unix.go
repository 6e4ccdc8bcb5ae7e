//go:build unix

package awsconfig

func splitCommand(line string) (words []string, ok bool) { return splitWords(line) }
