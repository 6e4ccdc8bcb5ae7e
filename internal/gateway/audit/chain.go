package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A Head is the last line of a chain.
type Head struct {
	Chain    string `json:"chain"`
	Sequence int64  `json:"sequence"`
	Digest   string `json:"digest"`
}

func digestOf(line []byte) string {
	digest := sha256.Sum256(line)
	return hex.EncodeToString(digest[:])
}

func newHead() Head { return Head{Chain: strings.ToLower(rand.Text()[:16])} }

func (h Head) next(line []byte) Head { return Head{h.Chain, h.Sequence + 1, digestOf(line)} }

// signedName is the name for which a chain's lines are signed.
func signedName(chain string) string { return "audit/" + chain }

// StateFolder is where, in the state folder, each chain's head is kept.
const StateFolder = "chains"

// A headFile lets a chain go on after a restart. The log itself cannot say where: it may be a pipe, and whoever can
// append to it would choose what the next signature vouches for.
type headFile struct {
	file   *os.File
	unlock func()
}

// A savedHead is written before its line, so after a crash the log ends with that line or with the one before.
type savedHead struct {
	Version int `json:"version"`
	Head
	Previous string `json:"previous"`
}

const (
	headVersion = 1
	// savedHeadSize is fixed, so that one write replaces all of it.
	savedHeadSize = 256
)

// headName names the head of a log. Replicas that share a state folder and a log each take a number.
func headName(logPath string) string { return statedir.Name(absolute(logPath)) + "-" }

func absolute(logPath string) string {
	if path, err := filepath.Abs(logPath); err == nil && logPath != stdoutPath {
		return path
	}
	return logPath
}

func openHeadFile(stateDir, logPath string) (*headFile, error) {
	dir := statedir.Dir(stateDir).Sub(StateFolder)
	for number := 0; ; number++ {
		name := fmt.Sprint(headName(logPath), number)
		unlock, err := dir.TryLock(name)
		if errors.Is(err, statedir.ErrLocked) {
			continue
		}
		if err != nil {
			return nil, err
		}
		file, err := os.OpenFile(dir.Path(name+".json"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			unlock()
			return nil, err
		}
		return &headFile{file, unlock}, nil
	}
}

func readHead(path string) (saved savedHead, ok bool) {
	content, _ := bounded.ReadFile(path, savedHeadSize)
	return saved, json.Unmarshal(content, &saved) == nil && saved.Version == headVersion
}

// resume returns the head from which to go on, given the log's last whole line.
func (f *headFile) resume(lastLine []byte, keys signed.Keys) Head {
	saved, ok := readHead(f.file.Name())
	var last Event
	_ = json.Unmarshal(lastLine, &last)
	switch {
	case !ok, last.Sequence > saved.Sequence && keys.Check(signedName(saved.Chain), lastLine) == nil:
		// The state folder is new, or older than the log, as after a restore. Only a signed line can show that.
		return newHead()
	case saved.Previous == digestOf(lastLine):
		return Head{saved.Chain, saved.Sequence - 1, saved.Previous}
	}
	return saved.Head
}

func (f *headFile) save(head Head, previous string) error {
	content, err := json.Marshal(savedHead{headVersion, head, previous})
	if err == nil {
		_, err = f.file.WriteAt(fmt.Appendf(nil, "%-*s", savedHeadSize, content), 0)
	}
	return err
}

func (f *headFile) close() error {
	defer f.unlock()
	return f.file.Close()
}

// OwnChains returns the chains that the replicas of a state folder have written to a log. The last line of each is
// left out, since it may not have been written.
func OwnChains(stateDir, logPath string) (heads []Head) {
	files, _ := os.ReadDir(filepath.Join(stateDir, StateFolder))
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), headName(logPath)) {
			continue
		}
		saved, ok := readHead(filepath.Join(stateDir, StateFolder, file.Name()))
		if ok && saved.Previous != "" {
			saved.Head = Head{saved.Chain, saved.Sequence - 1, saved.Previous}
		}
		if ok && saved.Sequence > 0 {
			heads = append(heads, saved.Head)
		}
	}
	return heads
}
