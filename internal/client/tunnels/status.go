package tunnels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A row is one tunnel of `status --json`.
type row struct {
	forwarding.Status
	File string `json:"file"`
	PID  int    `json:"pid"`
}

// Status prints the tunnels of the file, or where there is none, all that are up.
func Status(ctx context.Context, asked Request, asJSON bool) error {
	path, err := locate(asked.File)
	if errors.Is(err, errNoFile) {
		path = ""
	} else if err != nil {
		return err
	}
	servers, err := serversOf(ctx, path)
	if err != nil {
		return err
	}
	rows := []row{}
	for _, s := range servers {
		answer, err := s.ask(ctx, request{Action: status})
		if err != nil {
			return err
		}
		for _, tunnel := range answer.Tunnels {
			rows = append(rows, row{tunnel, s.File, s.PID})
		}
	}
	// What is running is shown even if the file has been broken since.
	var entries []entry
	var unread error
	if path != "" {
		entries, unread = readFile(path)
	}
	for _, e := range entries {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.Name == e.name }) {
			rows = append(rows, row{File: path, Status: forwarding.Status{
				Name: e.name, State: forwarding.Down, Port: e.spec.LocalPort, Destination: e.spec.Destination(e.target),
			}})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Name, b.Name))
	})

	text := table(rows, path == "")
	if asJSON {
		text, err = safetext.JSON(rows)
	}
	if err == nil {
		_, err = io.WriteString(asked.Out.Stdout, text)
	}
	return cmp.Or(err, unread)
}

func table(rows []row, withFiles bool) string {
	if len(rows) == 0 {
		return "No tunnel is up.\n"
	}
	cells := [][]string{{"NAME", "STATE", "PORT", "TO", "MACHINE", "ACCOUNT", "REGION", "CONNECTIONS", "SENT", "RECEIVED"}}
	var notes []string
	for _, r := range rows {
		to, _, _ := strings.Cut(r.Destination, " through ")
		cells = append(cells, []string{
			r.Name, string(r.State), strconv.Itoa(r.Port), to, r.Machine, r.Account, r.Region,
			fmt.Sprintf("%d of %d", r.Connections, r.TotalConnections),
			safetext.Size(r.BytesSent), safetext.Size(r.BytesReceived),
		})
		note := func(text string) { notes = append(notes, safetext.Printable(r.Name+": "+text)+"\n") }
		if withFiles {
			note("from " + r.File)
		}
		if r.Kubeconfig != "" {
			note("KUBECONFIG=" + r.Kubeconfig)
		}
		if r.State == forwarding.Failing {
			note(r.LastError)
			note(r.Needs)
		} else if r.LastError != "" {
			note(fmt.Sprintf("last error, at %s: %s", r.LastErrorAt.Local().Format(time.DateTime), r.LastError))
		}
	}
	if len(notes) > 0 {
		notes = slices.Insert(notes, 0, "\n")
	}
	return safetext.Table(cells) + strings.Join(notes, "")
}

// Down ends tunnels, and returns once their sessions have ended. It works though the file has been broken or removed.
func Down(ctx context.Context, asked Request) error {
	path, err := locate(asked.File)
	if err != nil {
		return err
	}
	servers, err := serversOf(ctx, path)
	if err != nil {
		return err
	}
	running := map[string]string{}
	for _, s := range servers {
		answer, err := s.ask(ctx, request{Action: list})
		if err != nil {
			return err
		}
		maps.Copy(running, answer.Definitions)
	}
	entries, unread := readFile(path)
	if len(running) == 0 && errors.Is(unread, fs.ErrNotExist) {
		return unread
	}
	for _, name := range asked.Names {
		if running[name] == "" && !slices.ContainsFunc(entries, func(e entry) bool { return e.name == name }) {
			return cmp.Or(unread, errUnknown(name, entries, path))
		}
	}

	var ended []string
	var failure error
	for _, s := range servers {
		answer, err := s.ask(ctx, request{Action: down, Names: asked.Names})
		ended, failure = slices.AppendSeq(ended, maps.Keys(answer.Definitions)), cmp.Or(failure, err)
	}
	if slices.Sort(ended); len(ended) > 0 {
		_, err = fmt.Fprintf(asked.Out.Stdout, "Took down %s.\n", strings.Join(ended, ", "))
	} else if failure == nil {
		_, err = fmt.Fprintln(asked.Out.Stdout, "Nothing was up.")
	}
	return cmp.Or(failure, err)
}
