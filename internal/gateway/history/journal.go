package history

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// JournalFolder is where, in the state folder, each run keeps the batch that it is filling.
const JournalFolder = "journals"

// A journal has a signed [Batch] on each line, and they add up to one. Its run keeps it locked.
type journal struct {
	dir    statedir.Dir
	keys   signed.Keys
	run    string
	file   *os.File // nil until it is first written
	unlock func()
}

const journalSuffix = ".jsonl"

func journalsIn(records *signed.Store) statedir.Dir {
	return statedir.Dir(records.StateDir).Sub(JournalFolder)
}

func journalOf(records *signed.Store, run string) *journal {
	return &journal{dir: journalsIn(records), keys: records.Keys, run: run}
}

// listJournals returns none to someone who may not read the state folder.
func listJournals(records *signed.Store) (journals []*journal) {
	files, _ := os.ReadDir(string(journalsIn(records)))
	for _, file := range files {
		if run, ok := strings.CutSuffix(file.Name(), journalSuffix); ok {
			journals = append(journals, journalOf(records, run))
		}
	}
	return journals
}

func (j *journal) path() string { return j.dir.Path(j.run + journalSuffix) }

func (j *journal) name() string { return JournalFolder + "/" + j.run + journalSuffix }

// lock fails with [statedir.ErrLocked] while the run is alive.
func (j *journal) lock() (err error) {
	j.unlock, err = j.dir.TryLock(j.run)
	return err
}

func (j *journal) encode(batch Batch) ([]byte, error) {
	line, err := j.keys.Encode(j.name(), batch)
	// Each line starts afresh, in case the one before was torn.
	return append([]byte("\n"), line...), err
}

// append waits for no disk. It is for a crash of the process, and not of the machine.
func (j *journal) append(batch Batch) error {
	line, err := j.encode(batch)
	if err == nil && j.file == nil {
		j.file, err = os.OpenFile(j.path(), os.O_WRONLY|os.O_APPEND, 0)
	}
	if err == nil {
		_, err = j.file.Write(line)
	}
	return err
}

// replace starts the journal again with one line.
func (j *journal) replace(batch Batch) error {
	line, err := j.encode(batch)
	if err != nil {
		return err
	}
	j.closeFile()
	return statedir.WriteFile(j.path(), line, statedir.WriteOptions{})
}

func (j *journal) closeFile() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}

func (j *journal) release() {
	j.closeFile()
	j.unlock()
}

// read adds the lines up. It passes over one that a crash has torn.
func (j *journal) read() (whole Batch, _ error) {
	file, err := os.Open(j.path())
	if err != nil {
		return whole, err
	}
	defer func() { _ = file.Close() }()
	connections := newMerger()
	for lines := bufio.NewReader(file); err == nil; {
		var line []byte
		if line, err = lines.ReadBytes('\n'); err != nil && !errors.Is(err, io.EOF) {
			return whole, err
		}
		part, err := signed.Decode[Batch](j.keys, j.name(), bytes.TrimSpace(line), formatVersion)
		if signed.IsFault(err) {
			continue
		}
		if err != nil {
			return whole, err
		}
		for _, summary := range part.Connections {
			connections.add(summary)
		}
		part.Actions = append(whole.Actions, part.Actions...)
		whole = part
	}
	if whole.Replica == "" {
		return whole, signed.Fault{Name: j.path(), Problem: "has no line that the gateway's key signed"}
	}
	whole.Connections = connections.all()
	return whole, nil
}
