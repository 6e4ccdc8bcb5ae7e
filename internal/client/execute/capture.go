package execute

import (
	"bytes"
	"io"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

const (
	// maxCaptured bounds each stream of each command that is running.
	maxCaptured = 16 << 20
	// spillSize is how much of a stream gathers in memory before it moves to a file.
	spillSize = 256 << 10
)

// A capture keeps the start of a stream. It takes the rest too, so that the command can finish.
type capture struct {
	file   *bounded.TempFile // nil until it is needed
	inFile int64
	tail   []byte // what follows the file's content
	// noRoom says that the file could not be made or written, so that the rest stays in memory.
	noRoom    bool
	truncated bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := maxCaptured - int(c.inFile) - len(c.tail)
	c.tail = append(c.tail, p[:min(room, len(p))]...)
	c.truncated = c.truncated || len(p) > room
	if len(c.tail) >= spillSize && !c.noRoom {
		c.noRoom = c.spill() != nil
	}
	return len(p), nil
}

func (c *capture) spill() (err error) {
	if c.file == nil {
		if c.file, err = bounded.NewTempFile(); err != nil {
			return err
		}
	}
	if _, err := c.file.Write(c.tail); err != nil {
		return err
	}
	c.inFile += int64(len(c.tail))
	c.tail = c.tail[:0]
	return nil
}

// content reads all that was kept.
func (c *capture) content() io.Reader {
	if c.inFile == 0 {
		return bytes.NewReader(c.tail)
	}
	return io.MultiReader(io.NewSectionReader(c.file, 0, c.inFile), bytes.NewReader(c.tail))
}

func (c *capture) discard() {
	if c.file != nil {
		c.file.Discard()
	}
}
