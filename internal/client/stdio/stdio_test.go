//go:build unix

package stdio

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const childVariable = "SSM_PROXY_TEST_STDIO_CHILD"

// TestMain doubles as a program that claims its streams. Once told to stop, it stays
// alive until descriptor 3 ends.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	ctx, _ := Claim(context.Background())
	_, _ = os.Stdout.WriteString("!")
	<-ctx.Done()
	_, _ = io.Copy(io.Discard, os.NewFile(3, "hold"))
}

type child struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	hold   *os.File
	life   context.Context // ends when the child is killed for hanging
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startChild(t *testing.T) child {
	life, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	held, hold, err := os.Pipe()
	must(t, err)
	c := child{Cmd: exec.CommandContext(life, os.Args[0]), hold: hold, life: life}
	c.Env = append(os.Environ(), childVariable+"=1")
	c.ExtraFiles = []*os.File{held}
	c.stdin, err = c.StdinPipe()
	must(t, err)
	c.stdout, err = c.StdoutPipe()
	must(t, err)
	must(t, c.Start())
	must(t, held.Close())
	_, err = c.stdout.Read(make([]byte, 1))
	must(t, err)
	return c
}

func TestStdoutEndsAtASignalWhileTheProcessLives(t *testing.T) {
	c := startChild(t)
	must(t, c.Process.Signal(syscall.SIGTERM))
	_, err := io.ReadAll(c.stdout)
	must(t, err)
	must(t, c.life.Err())
	must(t, c.hold.Close())
	must(t, c.Wait())
}

func TestAFarEndThatGoesWithoutASignalStopsTheProcess(t *testing.T) {
	// Nothing takes the input, so four chunks are a stuck upload.
	for _, unsent := range []int{0, 4 * bufferSize} {
		c := startChild(t)
		must(t, c.hold.Close())
		must(t, c.stdout.Close())
		_, _ = c.stdin.Write(make([]byte, unsent))
		must(t, c.stdin.Close())
		must(t, c.Wait())
	}
}
