package access

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/filewatch"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
)

var errCannotRecord = errors.New("the gateway cannot write the recording")

// Unrecorded returns the condition on which a session may run without a recording.
func (s Session) Unrecorded() Condition {
	isTransfer := s.transfer() != ""
	return func(cfg *config.Config) bool { return isTransfer || !s.Login.terms(cfg).Record }
}

// A Recorder records one session, if it is started. It fails closed: if the recording cannot be
// written, it ends the connection.
type Recorder struct {
	conn *Connection
	// file is nil unless Start has succeeded. The caller orders that before the other methods.
	file   *recording.Recording
	failed atomic.Bool

	keepsInput bool
	release    func() // of the condition on which input is left out; may be nil

	mu    sync.Mutex // guards input
	input hash.Hash  // nil for a terminal, where a digest could serve only to guess a password
}

// NewRecorder returns a recorder that has not started.
func (c *Connection) NewRecorder() *Recorder { return &Recorder{conn: c} }

// Start creates the recording, and notes it in the session. The header needs only the terminal's size and type.
func (r *Recorder) Start(session *Session, header recording.Header) error {
	c := r.conn
	header.Command = session.Command
	header.Title = fmt.Sprintf("%s as %s on %s", c.User, session.Login.osUser, session.Login.instance.ID)
	id := recording.ID(c.ID, session.Number)
	file, err := c.manager.Archive.Create(c.ctx, recording.Session{
		ID: id, User: c.User, Header: header, MayOutrun: c.Config().Recordings.MayOutrun(session.HasTerminal),
	})
	if err != nil {
		return r.check(err)
	}
	r.file = file
	session.recording, session.recordingID = file.Place, id
	login := session.Login
	leavesInputOut := func(cfg *config.Config) bool { return !login.terms(cfg).RecordInput }
	isShell := session.Kind == "shell" || session.Kind == "exec" && filewatch.ReadsCommands(session.Command)
	if r.keepsInput = isShell && !session.HasTerminal || !leavesInputOut(c.Config()); !r.keepsInput {
		r.release = c.Require(leavesInputOut)
	}
	if !session.HasTerminal {
		r.input = sha256.New()
	}
	c.record.Recorded(id)
	return nil
}

// Notice returns the line that tells the user of the recording, if they are to be told.
func (r *Recorder) Notice(hasTerminal bool) string {
	if r.file == nil || !r.conn.Config().Recordings.Announces(hasTerminal) {
		return ""
	}
	if r.keepsInput && hasTerminal {
		return "ssm-gatewayd: this session is recorded.\nssm-gatewayd: so is all that you type, passwords too.\n"
	}
	return "ssm-gatewayd: this session is recorded.\n"
}

// Tee returns a writer that records each write before it passes it on.
func (r *Recorder) Tee(to io.Writer) io.Writer {
	if r.file == nil {
		return to
	}
	return r.tee(r.file.Stream(), to)
}

// TeeInput is Tee for the client's input, which it may only hash.
func (r *Recorder) TeeInput(to io.Writer) io.Writer {
	if r.file == nil {
		return to
	}
	if r.keepsInput {
		to = r.tee(r.file.Input(), to)
	}
	return writerFunc(func(p []byte) (int, error) {
		r.mu.Lock()
		if r.input != nil {
			r.input.Write(p)
		}
		r.mu.Unlock()
		return to.Write(p)
	})
}

func (r *Recorder) tee(stream, to io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if _, err := stream.Write(p); err != nil {
			return 0, r.check(err)
		}
		return to.Write(p)
	})
}

// Resize records a change of the terminal's size.
func (r *Recorder) Resize(columns, rows uint32) error {
	if r.file == nil {
		return nil
	}
	return r.check(r.file.Resize(columns, rows))
}

// Close finishes the recording, and notes in the session whether it is whole.
func (r *Recorder) Close(session *Session) error {
	if r.file == nil {
		return nil
	}
	err := r.check(r.file.Close())
	session.truncated, session.recordingDigest = r.file.Truncated(), r.file.Digest()
	if r.release != nil {
		r.release()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.input != nil {
		session.inputDigest = hex.EncodeToString(r.input.Sum(nil))
	}
	return err
}

// check returns err. For the first failure, it ends the connection.
func (r *Recorder) check(err error) error {
	// Input may still arrive when the session is over.
	if err == nil || errors.Is(err, os.ErrClosed) || r.failed.Swap(true) {
		return err
	}
	// A limit is no fault of the gateway's, and its error names no path, so the user may read it.
	if _, noRoom := errors.AsType[recording.NoRoomError](err); noRoom || errors.Is(err, recording.ErrFull) {
		r.conn.manager.Logger.Warn("no room for a recording", zap.Error(err), zap.String("connection", r.conn.ID))
		r.conn.End(err)
		return err
	}
	r.conn.manager.Metrics.WriteErrors.WithLabelValues("recording").Inc()
	r.conn.manager.Logger.Error("cannot write a recording", zap.Error(err), zap.String("connection", r.conn.ID))
	r.conn.End(errCannotRecord)
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
