//go:build unix

package worker

func findOrigin() starter { return starter{} }

// HandOver does nothing, since a signal lets this process clean up for itself.
func HandOver(string, int) {}

// HandOverToSelf does nothing either.
func HandOverToSelf(int) {}
