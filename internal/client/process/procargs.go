package process

import (
	"bytes"
	"encoding/binary"
)

// parseProcArgs reads macOS's kern.procargs2: the number of arguments in 32 bits, the executable's path,
// some padding, the arguments, and the environment. Each string ends in a zero, which is also the padding.
// It returns nil for a block that is cut short.
func parseProcArgs(block []byte) (arguments []string) {
	const countSize, end = 4, "\x00"
	if len(block) < countSize {
		return nil
	}
	_, rest, _ := bytes.Cut(block[countSize:], []byte(end))
	rest = bytes.TrimLeft(rest, end)
	for range binary.NativeEndian.Uint32(block) {
		argument, after, whole := bytes.Cut(rest, []byte(end))
		if !whole {
			return nil
		}
		arguments, rest = append(arguments, string(argument)), after
	}
	return arguments
}
