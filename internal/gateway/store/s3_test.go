package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
)

// TestS3 shares one server, which is slow to start. Each part has a prefix of its own.
func TestS3(t *testing.T) {
	server := s3server.Start(t)
	for name, part := range map[string]func(*testing.T, *s3server.Server, *S3){
		"promises":        func(t *testing.T, _ *s3server.Server, store *S3) { checkStore(t, store) },
		"sizes":           testSizes,
		"pages":           testPages,
		"no-conditions":   testAServerThatIgnoresConditions,
		"another-region":  testABucketInAnotherRegion,
		"lost-reply":      testALostReply,
		"deleted":         testSwappingWhatWasDeleted,
		"delete-if":       testDeletingARevision,
		"nothing-missing": testAFailureIsNotAMissingObject,
	} {
		t.Run(name, func(t *testing.T) {
			defer server.Restore()
			part(t, server, NewS3(server.AWSConfig(), s3server.Bucket, "team/"+name))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testSizes(t *testing.T, _ *s3server.Server, store *S3) {
	const key = "a b/é+%3A&.json"
	for _, size := range []int{0, 1, rangeSize, rangeSize + 1} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		must(t, store.Put(t.Context(), key, bytes.NewReader(content)))
		reader, err := store.Open(t.Context(), key)
		must(t, err)
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%d bytes came back as %d, %v", size, len(got), err)
		}
	}
	if entries, err := store.List(t.Context(), "a "); err != nil || len(entries) != 1 || entries[0].Key != key {
		t.Errorf("got %v, %v", entries, err)
	}
	reader, err := store.Open(t.Context(), key)
	must(t, err)
	must(t, store.Put(t.Context(), key, bytes.NewReader(make([]byte, rangeSize+1))))
	if _, err := io.ReadAll(reader); err == nil {
		t.Error("parts of two objects were read as one")
	}
}

func testPages(t *testing.T, server *s3server.Server, store *S3) {
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		must(t, store.Put(t.Context(), key, strings.NewReader(key)))
	}
	server.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		r.URL.RawQuery += "&max-keys=2"
		moto.ServeHTTP(w, r)
	})
	if entries, err := store.List(t.Context(), ""); err != nil || len(entries) != 5 {
		t.Errorf("got %v, %v", entries, err)
	}
}

func testAServerThatIgnoresConditions(t *testing.T, server *s3server.Server, store *S3) {
	for _, header := range []string{"If-None-Match", "If-Match"} {
		server.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
			r.Header.Del(header)
			moto.ServeHTTP(w, r)
		})
		if err := store.Swap(t.Context(), "once", []byte("x"), Absent); !errors.Is(err, ErrUnusable) {
			t.Errorf("without %s: %v", header, err)
		}
	}
	if _, _, err := store.Get(t.Context(), "once"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it was written: %v", err)
	}
}

func testABucketInAnotherRegion(t *testing.T, server *s3server.Server, store *S3) {
	var redirects atomic.Int32
	server.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") {
			moto.ServeHTTP(w, r)
			return
		}
		redirects.Add(1)
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		w.WriteHeader(http.StatusMovedPermanently)
		_, _ = io.WriteString(w, "<Error><Code>PermanentRedirect</Code></Error>")
	})
	must(t, store.Put(t.Context(), "far", strings.NewReader("away")))
	content, _, err := store.Get(t.Context(), "far")
	if string(content) != "away" || redirects.Load() != 1 {
		t.Errorf("got %q, %v, after %d redirects", content, err, redirects.Load())
	}
}

func testALostReply(t *testing.T, server *s3server.Server, store *S3) {
	must(t, store.Check(t.Context()))
	var lost atomic.Bool
	server.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		if !lost.Swap(true) {
			moto.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		moto.ServeHTTP(w, r)
	})
	must(t, store.Swap(t.Context(), "once", []byte("mine"), Absent))
	if err := store.Swap(t.Context(), "once", []byte("mine"), Absent); !errors.Is(err, ErrChanged) {
		t.Errorf("a second writer of the same content: %v", err)
	}
}

func testDeletingARevision(t *testing.T, server *s3server.Server, store *S3) {
	for _, implemented := range []bool{true, false} {
		server.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
			if !implemented && r.Method == http.MethodDelete && r.Header.Get("If-Match") != "" {
				w.WriteHeader(http.StatusNotImplemented)
				return
			}
			moto.ServeHTTP(w, r)
		})
		must(t, store.Put(t.Context(), "one", strings.NewReader("x")))
		_, revision, err := store.Get(t.Context(), "one")
		must(t, errors.Join(err, store.DeleteIf(t.Context(), "one", revision)))
		if _, _, err := store.Get(t.Context(), "one"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("with If-Match implemented %v: %v", implemented, err)
		}
	}
}

func testSwappingWhatWasDeleted(t *testing.T, _ *s3server.Server, store *S3) {
	must(t, store.Swap(t.Context(), "gone", []byte("one"), Absent))
	_, revision, err := store.Get(t.Context(), "gone")
	must(t, err)
	must(t, store.Delete(t.Context(), "gone"))
	if err := store.Swap(t.Context(), "gone", []byte("two"), revision); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func testAFailureIsNotAMissingObject(t *testing.T, server *s3server.Server, store *S3) {
	check := func(what string, store *S3) {
		if _, _, err := store.Get(t.Context(), "pin"); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", what, err)
		}
	}
	check("no bucket", NewS3(server.AWSConfig(), "misspelt", ""))
	config := server.AWSConfig()
	config.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, os.ErrNotExist
	})
	check("no token file", NewS3(config, s3server.Bucket, ""))
	server.Filter(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	check("a proxy's page", store)
	server.Cut()
	check("an outage", store)
}

type silentServer struct{}

func (silentServer) Do(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func TestACallToASilentServerEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewS3(aws.Config{HTTPClient: silentServer{}}, "bucket", "")
		start := time.Now()
		_, _, err := store.Get(t.Context(), "pin")
		if err == nil || time.Since(start) != callTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
