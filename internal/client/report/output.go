// Package report tells the user what happened: errors with their hints, warnings, and the exit status.
package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Output is where a command writes.
type Output struct {
	Stdout, Stderr io.Writer
	// Log is the folder whose log also gets each message, for when nobody sees Stderr.
	Log statedir.Dir
	// VariableFor is set when ssh runs the command, since someone who typed `ssh` has nowhere to put our flags.
	// It returns the variable to suggest in place of a flag, or "" if there is none.
	VariableFor func(flag string) string
	// OnError, if set, is also told of each failure, in one line.
	OnError func(message string)
}

// NewOutput returns an Output that logs to the user's state folder.
func NewOutput(stdout, stderr io.Writer) Output {
	return Output{Stdout: stdout, Stderr: stderr, Log: statedir.Default()}
}

// Error prints a failure as two lines: what happened, and what to try. It returns an error with the same exit status,
// which will not be printed again. It does nothing with nil.
func (o Output) Error(err error) error {
	if err == nil || errors.Is(err, ErrReported) {
		return err
	}
	explained := Explain(err)
	o.print(kindOf(explained), explained.Problem, o.hint(explained))
	if o.OnError != nil {
		o.OnError(strings.TrimSuffix(explained.Problem, ".") + ". " + o.hint(explained))
	}
	return ErrReported
}

// Warn prints, as one line, a failure that the command carries on from.
func (o Output) Warn(err error) {
	explained := Explain(err)
	line := fmt.Sprintf("warning: %s. %s", strings.TrimSuffix(explained.Problem, "."), o.hint(explained))
	o.print("warning: "+kindOf(explained), line)
}

// Notef prints a line that is not about a failure.
func (o Output) Notef(format string, values ...any) { o.print(format, fmt.Sprintf(format, values...)) }

func (o Output) hint(err *hint.Error) string {
	var variables []string
	for flag := range strings.FieldsSeq(err.Flags) {
		if o.VariableFor != nil && o.VariableFor(flag) != "" {
			variables = append(variables, o.VariableFor(flag))
		}
	}
	if len(variables) == 0 {
		return err.Hint
	}
	return err.Hint + " Plain ssh takes such flags as variables: " + strings.Join(variables, ", ") + "."
}

// kindOf is equal for failures that have the same fix, whichever hosts they name.
// Where no fix is known, it goes by the innermost cause.
func kindOf(err *hint.Error) string {
	if err.Flags != "verbose" {
		return err.Hint
	}
	var cause error = err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return cause.Error()
}

func (o Output) print(kind string, lines ...string) {
	o.Log.Log(lines...)
	if job, borrowed := term.Borrowed(); borrowed && isRepeat(o.Log, job, kind) {
		return
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("ssm-proxy: " + line + o.lineEnding())
	}
	_, _ = io.WriteString(o.Stderr, text.String())
}

// isRepeat reports whether a shell job has just shown a message of this kind. It keeps Ansible's fifty forks from
// each putting the same error on the terminal.
func isRepeat(state statedir.Dir, job int, kind string) bool {
	const (
		quietPeriod = 30 * time.Second
		lockTimeout = 5 * time.Second // A repeat is better than a wait for a stopped process.
		sweepAge    = time.Hour
	)
	dir := state.Sub("told")
	shown := statedir.Marker{Dir: dir, Name: statedir.Name(strconv.Itoa(job), kind), Life: quietPeriod}

	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	defer dir.Lock(ctx, shown.Name)()
	if _, ok := shown.Get(); ok {
		return true
	}
	shown.Set()
	dir.Sweep(sweepAge)
	return false
}

// IsTerminal reports whether Stderr is one.
func (o Output) IsTerminal() bool {
	file, isFile := o.Stderr.(*os.File)
	return isFile && term.IsTerminal(file)
}

// lineEnding allows for a terminal that ssh has made raw.
func (o Output) lineEnding() string {
	if o.IsTerminal() {
		return "\r\n"
	}
	return "\n"
}

// Logger returns the one for -v, which writes to Stderr.
func (o Output) Logger(verbosity int) *zap.Logger {
	if verbosity <= 0 {
		return zap.NewNop()
	}
	level := zapcore.InfoLevel
	if verbosity > 1 {
		level = zapcore.DebugLevel
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey:          "time",
		NameKey:          "name",
		MessageKey:       "message",
		ConsoleSeparator: " ",
		LineEnding:       o.lineEnding(),
		EncodeTime:       zapcore.TimeEncoderOfLayout("15:04:05.000"),
		EncodeDuration:   zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(o.Stderr)), level)).Named("ssm-proxy:")
}
