//go:build !linux && !darwin

package ancestry

func argumentsOf(int) []string { return nil }
