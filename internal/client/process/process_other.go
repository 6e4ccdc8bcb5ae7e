//go:build !linux && !darwin && !windows

package process

// Arguments cannot be read here.
func Arguments(int) []string { return nil }

func startTime(int) string { return "" }
