package access

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
)

var errCannotRecord = errors.New("the gateway cannot write the recording")

// Unrecorded returns the condition on which a session may run without a recording.
func (s Session) Unrecorded(hasTerminal bool) Condition {
	// sshd starts sftp through the user's shell, so with a terminal it could be anything.
	plainSFTP := s.Kind == "subsystem" && s.Command == "sftp" && !hasTerminal
	return func(cfg *config.Config) bool { return plainSFTP || !s.Login.terms(cfg).Record }
}

// A Recorder records one session, if it is started. It fails closed: if the recording cannot be
// written, it ends the connection.
type Recorder struct {
	conn *Connection
	// file is nil unless Start has succeeded. The caller orders that before the other methods.
	file   *recording.Recording
	failed atomic.Bool
}

// NewRecorder returns a recorder that has not started.
func (c *Connection) NewRecorder() *Recorder { return &Recorder{conn: c} }

// Start creates the recording, and notes it in the session. The header needs only the terminal's size and type.
func (r *Recorder) Start(session *Session, header recording.Header, hasTerminal bool) error {
	c := r.conn
	header.Command = session.Command
	header.Title = fmt.Sprintf("%s as %s on %s", c.User, session.Login.osUser, session.Login.instance.ID)
	id := recording.ID(c.ID, session.Number)
	file, err := c.manager.Archive.Create(c.ctx, recording.Session{
		ID: id, User: c.User, Header: header, MayOutrun: c.Config().Recordings.MayOutrun(hasTerminal),
	})
	if err != nil {
		return r.check(err)
	}
	r.file = file
	session.recording = file.Place
	c.record.Recorded(id)
	return nil
}

// Notice returns the line that tells the user of the recording, if they are to be told.
func (r *Recorder) Notice(hasTerminal bool) string {
	if r.file == nil || !r.conn.Config().Recordings.Announces(hasTerminal) {
		return ""
	}
	return "ssm-gatewayd: this session is recorded.\n"
}

// Tee returns a writer that records each write before it passes it on.
func (r *Recorder) Tee(to io.Writer) io.Writer {
	if r.file == nil {
		return to
	}
	stream := r.file.Stream()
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
	session.truncated = r.file.Truncated()
	return err
}

// check returns err. For the first failure, it ends the connection.
func (r *Recorder) check(err error) error {
	if err == nil || r.failed.Swap(true) {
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
