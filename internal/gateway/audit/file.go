package audit

import (
	"bytes"
	"os"
)

// maxLine is over the longest line, which has a command in which every byte is escaped.
const maxLine = 1 << 20

// readEnd returns a file's last whole line, and whether a part of another follows it. It reads through a second
// descriptor, since the log's own is for writing only. A file that cannot be read is taken to be whole.
func readEnd(file *os.File) (lastLine []byte, torn bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, false
	}
	reader, err := os.Open(file.Name())
	if err != nil {
		return nil, false
	}
	defer func() { _ = reader.Close() }()
	end := make([]byte, min(info.Size(), 2*maxLine))
	if _, err := reader.ReadAt(end, info.Size()-int64(len(end))); err != nil {
		return nil, false
	}
	whole := end[:max(0, bytes.LastIndexByte(end, '\n'))]
	return whole[bytes.LastIndexByte(whole, '\n')+1:], end[len(end)-1] != '\n'
}
