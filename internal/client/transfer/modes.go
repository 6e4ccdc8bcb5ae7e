package transfer

import (
	"encoding/binary"
	"io"
	"io/fs"
	"sync"
)

// modeWriter adds a mode to the SFTP requests that make a file or a folder, which the library
// cannot. A chmod afterwards would leave a round trip in which anyone could open a private file.
// The library writes one request at a time.
type modeWriter struct {
	io.WriteCloser
	modes sync.Map // of fs.FileMode, by path
	left  int      // bytes of the current request that are still to come
}

// From SFTP version 3.
const (
	requestOpen     = 3
	requestMkdir    = 14
	attrPermissions = 4

	// pathAt is where a request's path starts: after its length, its type, its id and the path's length.
	pathAt = 4 + 1 + 4 + 4
)

// expect gives the next request that makes path a mode, until done is called.
func (w *modeWriter) expect(path string, mode fs.FileMode) (done func()) {
	w.modes.Store(path, mode)
	return func() { w.modes.Delete(path) }
}

func (w *modeWriter) Write(p []byte) (int, error) {
	request := p
	if w.left == 0 && len(p) >= 4 {
		w.left = 4 + int(binary.BigEndian.Uint32(p))
		if w.left == len(p) {
			request = w.withMode(p)
		}
	}
	w.left -= len(p)
	if _, err := w.WriteCloser.Write(request); err != nil {
		return 0, err
	}
	return len(p), nil
}

// withMode changes a whole request that ends in an empty set of attributes.
func (w *modeWriter) withMode(request []byte) []byte {
	if len(request) < pathAt || request[4] != requestOpen && request[4] != requestMkdir {
		return request
	}
	pathEnd := pathAt + int(binary.BigEndian.Uint32(request[pathAt-4:]))
	attributesAt := pathEnd
	if request[4] == requestOpen {
		attributesAt += 4 // past its flags
	}
	if attributesAt+4 != len(request) {
		return request
	}
	mode, ok := w.modes.Load(string(request[pathAt:pathEnd]))
	if !ok {
		return request
	}
	changed := binary.BigEndian.AppendUint32(nil, uint32(len(request))) // It grows by the 4 bytes of the mode.
	changed = append(changed, request[4:attributesAt]...)
	changed = binary.BigEndian.AppendUint32(changed, attrPermissions)
	return binary.BigEndian.AppendUint32(changed, uint32(mode.(fs.FileMode).Perm()))
}
