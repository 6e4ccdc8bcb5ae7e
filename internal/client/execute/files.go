package execute

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// checkOutDir refuses a folder in which an earlier run's results would be lost, or be taken for this one's.
func checkOutDir(dir string) error {
	if dir == "" {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		err = fmt.Errorf("%s is not empty", dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errOutDir("nothing was run", err)
}

func errOutDir(outcome string, err error) error {
	if err == nil {
		return nil
	}
	return &hint.Error{
		Problem: outcome + ": " + err.Error(),
		Hint:    "Give --out a new or empty folder, on a disk that has room.",
	}
}

// fileReport keeps each machine's output and status in DIR/LABEL.
type fileReport struct {
	dir    string
	nameOf func(target.Target) string
}

func newFileReport(dir string, nameOf func(target.Target) string) (fileReport, error) {
	return fileReport{dir, nameOf}, errOutDir("nothing was run", statedir.CheckWritable(dir))
}

func (r fileReport) begin() hostOutput { return &hostFiles{report: r} }

func (fileReport) end() {}

type hostFiles struct {
	report         fileReport
	dir            string // empty until it has been made
	stdout, stderr *os.File
}

// streams leaves the status unknown, as it must stay if we are killed.
func (h *hostFiles) streams(res *each.Result) (stdout, stderr io.Writer, err error) {
	dir := filepath.Join(h.report.dir, h.report.nameOf(res.To))
	create := func(name string) (*os.File, error) {
		return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err = os.Mkdir(dir, 0o700); err == nil {
		h.dir = dir
		err = h.writeStatus(string(each.Unknown))
	}
	if err == nil {
		h.stdout, err = create("stdout")
	}
	if err == nil {
		h.stderr, err = create("stderr")
	}
	return h.stdout, h.stderr, errOutDir(cannotKeep, err)
}

const cannotKeep = "cannot keep the output"

func (h *hostFiles) finish(res *each.Result, _ time.Duration) {
	if h.dir == "" {
		if _, _, err := h.streams(res); err != nil {
			noteLoss(res, err)
		}
	}
	noteLoss(res, errOutDir(cannotKeep, cmp.Or(h.stdout.Close(), h.stderr.Close())))
	if h.dir != "" {
		noteLoss(res, errOutDir(cannotKeep, h.writeStatus(statusOf(res))))
	}
}

func (h *hostFiles) writeStatus(status string) error {
	return statedir.WriteFile(filepath.Join(h.dir, "status"), []byte(status+"\n"), statedir.WriteOptions{})
}

// statusOf is a number only for a command whose output is whole.
func statusOf(res *each.Result) string {
	switch {
	case res.Outcome == each.Unknown, res.Outcome == each.NotRun:
		return string(res.Outcome)
	case res.Signal != "":
		return "signal " + res.Signal
	}
	return strconv.Itoa(*res.ExitCode)
}
