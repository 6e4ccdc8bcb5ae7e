package tunnels

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A server is the record of a process that has tunnels up. The process holds the lock of the same name.
type server struct {
	File         string `json:"file"`
	Address      string `json:"address"` // of its socket
	Host         string `json:"host"`    // since machines may share a home folder
	PID          int    `json:"pid"`     // for messages only
	IsForCommand bool   `json:"for_command"`

	name string
}

const recordEnding = ".json"

func serversDir() statedir.Dir { return statedir.Default().Sub("tunnels") }

// serversOf returns the running processes of a file, or with none of all files. It clears away those that have died.
func serversOf(ctx context.Context, file string) (servers []server, _ error) {
	dir := serversDir()
	entries, err := os.ReadDir(string(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	host, _ := os.Hostname()
	for _, entry := range entries {
		name, isRecord := strings.CutSuffix(entry.Name(), recordEnding)
		if !isRecord {
			continue
		}
		s, err := statedir.Load[server](dir, entry.Name())
		s.name = name
		switch {
		case s.removeIfDead(), errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case (s.Host == host || isListening(s.Address)) && s.isOf(ctx, file): // A laptop's name can change.
			servers = append(servers, s)
		}
	}
	return servers, nil
}

// isOf follows a project whose folder has been moved.
func (s server) isOf(ctx context.Context, file string) bool {
	if _, err := os.Lstat(s.File); file == "" || s.File == file || err == nil {
		return file == "" || s.File == file
	}
	answer, _ := s.ask(ctx, request{Action: claim, File: file})
	return len(answer.Definitions) > 0
}

// nameHolder explains a port that could not be bound, if a tunnel has it.
func nameHolder(ctx context.Context, err error) error {
	failed, _ := errors.AsType[*net.OpError](err)
	if failed == nil || failed.Op != "listen" || failed.Addr == nil {
		return err
	}
	port := failed.Addr.(*net.TCPAddr).Port
	servers, _ := serversOf(ctx, "")
	for _, s := range servers {
		running, _ := s.ask(ctx, request{Action: list})
		if name := running.Ports[port]; name != "" {
			held := &hint.Error{
				Problem: fmt.Sprintf("port %d is held by the tunnel %s of %s, in process %d", port, name, s.File, s.PID),
				Hint:    "Take that one down, or choose another port.",
			}
			if s.IsForCommand {
				held.Hint = "It ends with that process's command. For commands to share it, run `ssm-proxy up --detach` first."
			}
			return held
		}
	}
	return err
}

func isListening(address string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := dialPrivately(ctx, address)
	return err == nil && conn.Close() == nil
}

func (s server) removeIfDead() bool {
	unlock, err := serversDir().TryLock(s.name)
	defer unlock()
	if err == nil {
		s.remove()
	}
	return err == nil
}

func (s server) remove() {
	_ = os.Remove(serversDir().Path(s.name + recordEnding))
	removeSocket(s.Address)
}

// slowTimeout allows for the throttling of sessions, for an outage as they are ended, and for a slow delivery.
const slowTimeout = 6 * time.Minute

// ask gives an empty reply for a process that has ended meanwhile, unless its tunnels were to be checked.
func (s server) ask(ctx context.Context, question request) (answer reply, _ error) {
	timeout := messageTimeout
	if slices.Contains([]action{check, settle, down}, question.Action) {
		timeout = slowTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dialPrivately(ctx, s.Address)
	if err == nil {
		defer func() { _ = conn.Close() }()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		if err = json.NewEncoder(conn).Encode(question); err == nil {
			err = json.NewDecoder(io.LimitReader(conn, maxMessageSize)).Decode(&answer)
		}
	}
	switch {
	case err == nil && answer.Problem != "":
		return answer, &hint.Error{Problem: answer.Problem, Hint: answer.Hint}
	case err == nil, timeout == messageTimeout && s.removeIfDead():
		return answer, nil
	}
	return answer, &hint.Error{
		Problem: fmt.Sprintf("process %d, which serves tunnels of %s, does not answer: %v",
			s.PID, s.File, cmp.Or(ctx.Err(), err)),
		Hint: "If it is suspended, resume it. Otherwise end it, and run up again.",
	}
}
