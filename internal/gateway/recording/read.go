package recording

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A Reading is what is known of a recording once it has been read.
type Reading struct {
	Bytes int64
	// Seal is nil for a recording from before signing.
	Seal *Seal
	// Warnings say what it may lack, and what is not proved. None of them is a sign of tampering.
	Warnings []string
}

// NoEnd is the problem of a recording whose seal has not ended, although its session has.
const NoEnd = "was cut short, or its end is in a replica's spool"

// CheckEnd is for a recording whose connection ended in good order at a time. A seal that has not ended is then an
// earlier one, which proves nothing of the rest.
func (r Reading) CheckEnd(ended time.Time) error {
	if r.Seal == nil || r.Seal.Ended || time.Since(ended) < 2*flushInterval {
		return nil
	}
	return signed.Fault{Name: "recording " + r.Seal.ID, Problem: NoEnd}
}

// An ExpiredError reports a recording that the gateway has deleted for its age.
type ExpiredError struct{ Seal }

func (e ExpiredError) Error() string {
	return fmt.Sprintf("recording %s was deleted for its age on %s", e.ID, e.Expired.Format(time.DateOnly))
}

// Read copies a cast as it is stored. If it is not what was sealed, Read copies all that there is, and fails with a
// [signed.Fault].
func (r *Reader) Read(ctx context.Context, id string, to io.Writer) (Reading, error) {
	return r.read(ctx, id, to, 0)
}

func (r *Reader) read(ctx context.Context, id string, to io.Writer, readAhead int) (Reading, error) {
	c := cursor{reader: r, id: id, to: to, digest: sha256.New(), readAhead: readAhead}
	if err := c.advance(ctx); err != nil {
		return c.Reading, err
	}
	return c.Reading, c.finish(ctx)
}

// followInterval is how often a running recording is looked at.
const followInterval = time.Second

// Follow is Read that goes on as the cast grows, until it ends. It fails once isRunning has said for a while that
// the session is over, if the cast has still not ended.
func (r *Reader) Follow(ctx context.Context, id string, to io.Writer, isRunning func() bool) (Reading, error) {
	const patience = int((flushInterval + 2*retryDelay) / followInterval)
	c := cursor{reader: r, id: id, to: to, digest: sha256.New()}
	for idle := 0; ; idle++ {
		before := c.Bytes
		err := c.advance(ctx)
		if lines, ok := to.(*Lines); ok && err == nil && lines.CaughtUp != nil {
			err = lines.CaughtUp()
		}
		switch {
		case errors.Is(err, errMoved):
		case err != nil:
			return c.Reading, err
		case c.Seal == nil || c.Seal.Ended:
			return c.Reading, c.finish(ctx)
		case c.Bytes > before:
			idle = 0
		case idle >= patience && !isRunning():
			return c.Reading, errors.Join(errors.New("the session is over, but its recording has no end"), c.finish(ctx))
		case idle >= patience:
			idle = 0
		}
		if err := pace.Sleep(ctx, followInterval); err != nil {
			return c.Reading, err
		}
	}
}

// A cursor reads a cast, and can go on from where it stopped.
type cursor struct {
	Reading
	reader *Reader
	id     string
	to     io.Writer
	digest hash.Hash
	// readAhead is how many parts are fetched before their turn, once as many have been read. It is not for Follow,
	// which skips parts.
	readAhead int

	part   source // the last that was read from
	offset int64  // in that part
	sealed string // the digest of as many bytes as the seal covers, once they have been read
	unseen error  // why some place could not be searched
	fault  error  // the first sign of tampering
	gap    int    // the first part that follows a gap
}

func (c *cursor) note(format string, values ...any) {
	c.fault = cmp.Or(c.fault, error(signed.Fault{Name: "recording " + c.id, Problem: fmt.Sprintf(format, values...)}))
}

// advance reads the seal and then all that has been written. In that order, the cast has all that the seal covers.
func (c *cursor) advance(ctx context.Context) error {
	c.unseen = nil
	seal, err := c.reader.Seal(ctx, c.id)
	switch {
	case signed.IsFault(err):
		c.fault = err
	case seal != nil && err != nil:
		c.unseen = err
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if seal != nil && !seal.Expired.IsZero() {
		return ExpiredError{*seal}
	}
	if c.Seal = seal; seal != nil && seal.Bytes == c.Bytes {
		c.sealed = c.sum()
	} else {
		c.sealed = ""
	}

	sources, err := c.reader.sources(ctx, c.id, seal)
	if err != nil && (len(sources) == 0 || seal == nil) {
		return err
	}
	c.unseen = cmp.Or(c.unseen, err)
	if len(sources) == 0 && seal == nil && c.fault == nil {
		return fmt.Errorf("%w %s", ErrNoRecording, c.id)
	}
	for i, s := range sources {
		sources[i].open = nil // It may hold a part that was read ahead.
		if ahead := i + c.readAhead; c.readAhead > 0 && i >= c.readAhead && ahead < len(sources) {
			sources[ahead].prefetch()
		}
		switch {
		case i > 0 && s.number == sources[i-1].number:
			if seal != nil {
				c.note("has two parts with the number %d", s.number)
			}
		case s.number < c.part.number:
		case s.number > c.part.number+1 && seal != nil && !seal.Ended && c.Bytes >= seal.Bytes:
			return nil // Parts are uploaded side by side, and this one is early.
		default:
			if err := c.copy(ctx, s); err != nil {
				return fmt.Errorf("cannot read part %d of %s: %w", s.number, c.id, err)
			}
		}
	}
	return nil
}

func (c *cursor) copy(ctx context.Context, s source) error {
	if s.number == c.part.number && c.part.packed {
		return nil // A part in the store grows no more.
	}
	file, err := s.open()
	if errors.Is(err, errMoved) {
		// A spooled part is renamed when it turns out to be the last.
		for _, s.last = range []bool{false, true} {
			if uploaded, missing := c.reader.objects.Open(ctx, s.key()); missing == nil {
				file, err, s.packed = uploaded, nil, true
				break
			}
		}
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if s.number > c.part.number+1 {
		c.gap = cmp.Or(c.gap, s.number)
	}
	if s.number != c.part.number {
		c.offset = 0
	}
	c.part = s

	if seeker, ok := file.(io.Seeker); ok && !s.packed {
		if _, err := seeker.Seek(c.offset, io.SeekStart); err != nil {
			return err
		}
	}
	if !s.packed {
		_, err = io.Copy(c, file)
		return err
	}
	stored := &failureReader{Reader: file}
	var writeErr error
	plain, err := gzip.NewReader(stored)
	if err == nil {
		_, err = io.CopyN(io.Discard, plain, c.offset)
	}
	if err == nil {
		content := &failureReader{Reader: io.LimitReader(plain, maxPartSize+1)}
		_, writeErr = io.Copy(c, content)
		err = content.err
	}
	if stored.err == nil && (err != nil || c.offset > maxPartSize) {
		c.note("was edited or cut short: its part %d is damaged", s.number)
		return nil
	}
	return cmp.Or(stored.err, writeErr)
}

// A failureReader keeps its reader's error, to tell that from the errors of those who read from it.
type failureReader struct {
	io.Reader
	err error
}

func (r *failureReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != io.EOF {
		r.err = cmp.Or(r.err, err)
	}
	return n, err
}

func (c *cursor) sum() string { return hex.EncodeToString(c.digest.Sum(nil)) }

func (c *cursor) Write(p []byte) (int, error) {
	if c.Seal != nil && c.Bytes < c.Seal.Bytes && c.Seal.Bytes < c.Bytes+int64(len(p)) {
		n, err := c.Write(p[:c.Seal.Bytes-c.Bytes])
		if err != nil {
			return n, err
		}
		rest, err := c.Write(p[n:])
		return n + rest, err
	}
	if lines, ok := c.to.(*Lines); ok {
		lines.pastSeal = c.Seal != nil && c.Bytes >= c.Seal.Bytes
	}
	c.digest.Write(p)
	c.Bytes += int64(len(p))
	c.offset += int64(len(p))
	if c.Seal != nil && c.Bytes == c.Seal.Bytes {
		c.sealed = c.sum()
	}
	return c.to.Write(p)
}

// finish holds what has been read against the seal.
func (c *cursor) finish(ctx context.Context) error {
	seal := c.Seal
	warn := func(format string, values ...any) { c.Warnings = append(c.Warnings, fmt.Sprintf(format, values...)) }
	const noEnd = "it has no end: the session is running, its end is not uploaded yet, or it was cut short"
	switch {
	case c.fault != nil:
	case seal == nil:
		warn("it is unsigned, since it is from before the gateway signed")
		if c.gap > 0 {
			warn("it has a gap before part %d, which may be in a replica's spool", c.gap)
		}
		if !c.part.last {
			warn(noEnd)
		}
		if err := c.reader.records.CheckUnsigned(ctx, "recording "+c.id, Mark(c.id)); err != nil {
			c.Warnings = nil
			return err
		}
	case c.Bytes == 0 && seal.Bytes > 0:
		c.note("was removed, moved or emptied")
	case c.gap > 0:
		c.note("has a gap before part %d: a part was removed or moved", c.gap)
	case c.Bytes < seal.Bytes:
		c.note("was edited or cut short: it has %d bytes of %d", c.Bytes, seal.Bytes)
	case seal.Ended && c.Bytes > seal.Bytes, c.sealed != "" && c.sealed != seal.SHA256,
		seal.Left != "" && seal.Left != c.sum():
		c.note("was edited: it does not match its seal")
	case seal.Ended && !c.part.last:
		c.note("was cut short: its last part was removed or moved")
	case !seal.Ended:
		warn(noEnd)
		if c.Bytes > seal.Bytes {
			warn("its last %d bytes are not sealed", c.Bytes-seal.Bytes)
		}
	}
	if c.unseen != nil && c.fault != nil {
		return c.unseen
	}
	if c.unseen != nil {
		warn("not every place could be searched: %v", c.unseen)
	}
	return c.fault
}
