package recording

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// importedPartSize is larger than a live part, since nothing is waiting for it.
const importedPartSize = 8 << 20

// Import puts a whole cast into a store as parts, byte for byte, and reads each back. It replaces
// the parts of an earlier import, which the cast may have outgrown.
func Import(ctx context.Context, objects store.Store, id string, cast io.Reader) error {
	from := bufio.NewReader(cast)
	for p := (part{id: id}); !p.last; {
		content, err := io.ReadAll(io.LimitReader(from, importedPartSize))
		if err != nil {
			return err
		}
		_, err = from.Peek(1)
		p.number++
		// A cast may grow after its end has been read. Only the last part may be short, or a later
		// import would cut the parts elsewhere.
		p.last = len(content) < importedPartSize || errors.Is(err, io.EOF)
		if err != nil && !p.last {
			return err
		}
		if err := importPart(ctx, objects, p, content); err != nil {
			return err
		}
	}
	return nil
}

// ErrDifferent says that the store has other content for a recording than the start of the cast.
var ErrDifferent = errors.New("the store has another recording with that id, or more of this one")

func importPart(ctx context.Context, objects store.Store, p part, content []byte) error {
	// An earlier import may have ended at this part, or have gone past it.
	entries, err := objects.List(ctx, fmt.Sprintf("%s%s/%06d", Prefix, p.id, p.number))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		earlier, err := readPart(ctx, objects, entry.Key)
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(content, earlier) {
			return ErrDifferent
		}
	}
	if err := putPart(ctx, objects, p, content); err != nil {
		return err
	}
	stored, err := readPart(ctx, objects, p.key())
	if err != nil {
		return err
	}
	if !bytes.Equal(stored, content) {
		return fmt.Errorf("%s does not read back as it was written", p.key())
	}
	if p.last {
		return nil
	}
	p.last = true
	return objects.Delete(ctx, p.key())
}

func readPart(ctx context.Context, objects store.Store, key string) ([]byte, error) {
	file, err := objects.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return bounded.ReadAll(plain, key, maxPartSize)
}
