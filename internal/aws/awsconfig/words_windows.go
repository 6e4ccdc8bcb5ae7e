package awsconfig

import "golang.org/x/sys/windows"

func splitCommand(line string) (words []string, ok bool) {
	words, err := windows.DecomposeCommandLine(line)
	return words, err == nil
}
