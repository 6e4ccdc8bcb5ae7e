package memnet_test

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestBufferIsBoundedAndOutlivesClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := memnet.PipeSize(4)
		want(t, a.SetDeadline(time.Now().Add(time.Second)), nil)
		_, err := a.Write([]byte("abcdef"))
		want(t, err, os.ErrDeadlineExceeded)
		_, err = a.Read(make([]byte, 1))
		want(t, err, os.ErrDeadlineExceeded)
		want(t, a.Close(), nil)
		if got, err := io.ReadAll(b); string(got) != "abcd" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

func TestResetLosesUnreadData(t *testing.T) {
	a, b := memnet.Pipe()
	_, err := a.Write([]byte("lost"))
	want(t, err, nil)
	want(t, a.Reset(), nil)
	_, err = b.Read(make([]byte, 4))
	want(t, err, syscall.ECONNRESET)
}
