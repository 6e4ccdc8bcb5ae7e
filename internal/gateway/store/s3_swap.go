package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// ErrUnusable is wrapped by the error for a store that waiting will not mend.
var ErrUnusable = errors.New("the store cannot be used")

// probeKey is the object on which conditions are tried. It is written once, and stays.
const probeKey = ".conditions"

// Check finds out whether the server honours conditional writes. Some accept the headers and write
// anyway, which would let two replicas each believe that it came first.
func (s *S3) Check(ctx context.Context) error {
	if s.checked.Load() {
		return nil
	}
	write := func(from Revision) error {
		return s.put(ctx, probeKey, conditionFor(from), strings.NewReader("ssm-gatewayd tests conditional writes here.\n"))
	}
	ignores := fmt.Errorf("%w: the server of %s does not honour conditional writes (If-None-Match and If-Match)",
		ErrUnusable, s)
	for i, from := range []Revision{Absent, Absent, `"00000000000000000000000000000000"`} {
		// The first write only makes sure that the object exists. The others must be refused.
		mayPass := i == 0
		switch err := write(from); {
		case hasStatus(err, http.StatusPreconditionFailed), err == nil && mayPass:
		case err == nil, hasStatus(err, http.StatusNotImplemented):
			return ignores
		default:
			return err
		}
	}
	s.checked.Store(true)
	return nil
}

func conditionFor(from Revision) s3.PutObjectInput {
	if from == Absent {
		return s3.PutObjectInput{IfNoneMatch: aws.String("*")}
	}
	return s3.PutObjectInput{IfMatch: aws.String(string(from))}
}

// Swap writes nothing to a server that has not passed Check.
func (s *S3) Swap(ctx context.Context, key string, content []byte, from Revision) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if err := s.Check(ctx); err != nil {
		return err
	}
	var watcher lossWatcher
	err := s.put(ctx, key, conditionFor(from), bytes.NewReader(content), func(o *s3.Options) {
		watcher.HTTPClient = o.HTTPClient
		o.HTTPClient = &watcher
	})
	if !hasStatus(err, http.StatusPreconditionFailed) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !watcher.mayHaveWritten {
		return ErrChanged
	}
	// The write that came first may be our own earlier attempt.
	current, _, err := s.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(current, content) {
		return ErrChanged
	}
	return err
}

// A lossWatcher notes an attempt whose outcome is unknown.
type lossWatcher struct {
	s3.HTTPClient
	mayHaveWritten bool
}

func (w *lossWatcher) Do(request *http.Request) (*http.Response, error) {
	response, err := w.HTTPClient.Do(request)
	if err != nil || response.StatusCode >= http.StatusInternalServerError {
		w.mayHaveWritten = true
	}
	return response, err
}
