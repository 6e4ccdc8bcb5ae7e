package access

import (
	"errors"
	"io"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/filewatch"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

// A FileAudit audits the files of one session of sftp or scp. A nil one audits nothing.
type FileAudit struct {
	conn    *Connection
	about   Session
	watcher *filewatch.Watcher
}

// AuditFiles returns nil for a session that is no file transfer.
func (c *Connection) AuditFiles(about Session) *FileAudit {
	files := &FileAudit{conn: c, about: about}
	files.watcher = filewatch.New(about.Command, about.Kind == "subsystem", files)
	if files.watcher == nil {
		return nil
	}
	return files
}

func (f *FileAudit) limiter() *rate.Limiter { return f.conn.manager.Limits.FileEvents(f.conn.User) }

// File audits one file, for the watcher.
func (f *FileAudit) File(file filewatch.Event) {
	event := f.conn.event(audit.File, f.about)
	event.Operation = string(file.Operation)
	event.Path = file.Path
	event.NewPath = file.NewPath
	event.Result = string(file.Result)
	event.Reason = file.Reason
	f.conn.record.Did(history.Action{
		Instance: f.about.reached(), Recording: f.about.recordingID,
		Operation: event.Operation, Path: event.Path, NewPath: event.NewPath,
	})
	f.conn.write(event)
	f.limiter().Reserve()
}

var errCannotFollow = errors.New("this session must be recorded, and is no transfer that the gateway can follow")

// Lost audits that the watcher cannot follow the transfer any further. If the transfer stood in for a recording,
// that ends the connection.
func (f *FileAudit) Lost(err error) {
	f.conn.writeFailure(f.about, "the rest of this transfer's files are not audited: "+err.Error())
	if f.about.recording == "" && f.about.Login.terms(f.conn.Config()).Record {
		f.conn.End(errCannotFollow)
	}
}

// TapInput returns a writer that audits the client's bytes before it passes them on.
func (f *FileAudit) TapInput(to io.Writer) io.Writer {
	if f == nil {
		return to
	}
	return f.tap(f.watcher.FromClient, to)
}

// TapOutput is TapInput for the instance's bytes.
func (f *FileAudit) TapOutput(to io.Writer) io.Writer {
	if f == nil {
		return to
	}
	return f.tap(f.watcher.FromServer, to)
}

func (f *FileAudit) tap(watch func([]byte), to io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		watch(p)
		// This waits until the events so far are within the rate. It fails once the connection has ended,
		// as it has if one of them could not be written.
		if err := f.limiter().WaitN(f.conn.ctx, 0); err != nil {
			return 0, err
		}
		return to.Write(p)
	})
}

// End audits the files that are still open.
func (f *FileAudit) End() {
	if f != nil {
		f.watcher.End()
	}
}
