package complete

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// FetchCommand is the hidden command that runs [Fetch]. It is a process of its own so that, when
// AWS is slower than a completion may be, the answer still reaches the cache for the next one.
const FetchCommand = "__fetch-names"

// fetchTimeout ends a fetch that nobody is waiting for any more.
const fetchTimeout = 30 * time.Second

// A reply is one line of Fetch's output.
type reply struct {
	Scope   target.Scope `json:"scope"`
	Listing listing      `json:"roster"`
}

// listings returns what is known of the scopes by the time that ctx ends.
func listings(ctx context.Context, env *cli.Env, scopes []target.Scope) map[target.Scope]listing {
	known := map[target.Scope]listing{}
	var missing []target.Scope
	for _, scope := range scopes {
		if ctx.Err() != nil {
			// With hundreds of profiles, reading them takes all the time that there is.
			missing = append(missing, scope)
			continue
		}
		file, err := cacheFor(ctx, env, scope)
		if err != nil {
			continue
		}
		if cached, fresh := file.load(); fresh {
			known[scope] = cached
		} else {
			missing = append(missing, scope)
		}
	}
	if len(missing) == 0 {
		return known
	}
	replies, err := startFetch(env, missing)
	if err != nil {
		return known
	}
	for {
		select {
		case next, open := <-replies:
			if !open {
				return known
			}
			known[next.Scope] = next.Listing
		case <-ctx.Done():
			return known
		}
	}
}

// startFetch gives the process none of our own output, or the shell would wait for it.
func startFetch(env *cli.Env, scopes []target.Scope) (<-chan reply, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(scopes)
	if err != nil {
		return nil, err
	}
	fetch := exec.Command(program, FetchCommand, "--post-quantum="+string(env.Options.PostQuantum))
	process.DetachFromTerminal(fetch)
	fetch.Stdin = bytes.NewReader(request)
	output, err := fetch.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := fetch.Start(); err != nil {
		return nil, err
	}
	replies := make(chan reply, len(scopes))
	go func() {
		defer close(replies)
		for lines := json.NewDecoder(output); ; {
			var next reply
			if lines.Decode(&next) != nil {
				break
			}
			replies <- next
		}
		_ = fetch.Wait() // A completion has nowhere to report a failure.
	}()
	return replies, nil
}

// Fetch reads scopes from in and lists them all at once. It caches each listing as it arrives, and writes it to out.
func Fetch(ctx context.Context, env *cli.Env, in io.Reader, out io.Writer) error {
	var scopes []target.Scope
	if err := json.NewDecoder(in).Decode(&scopes); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var writing sync.Mutex
	var all sync.WaitGroup
	for _, scope := range scopes {
		all.Go(func() {
			fetched, ok := fetchOnce(ctx, env.Quiet(), scope)
			if !ok {
				return
			}
			writing.Lock()
			defer writing.Unlock()
			_ = json.NewEncoder(out).Encode(reply{scope, fetched}) // The completion may have stopped waiting.
		})
	}
	all.Wait()
	cacheDir(env).Sweep(sweepAge)
	return nil
}

// fetchOnce shares one fetch among all the presses of Tab that come while it lasts.
func fetchOnce(ctx context.Context, env *cli.Env, scope target.Scope) (fetched listing, ok bool) {
	file, err := cacheFor(ctx, env, scope)
	if err != nil {
		return listing{}, false
	}
	defer file.dir.Lock(ctx, file.name)()
	if cached, fresh := file.load(); fresh {
		return cached, true
	}

	targets, err := env.Resolver.List(ctx, scope)
	if err != nil {
		return listing{}, false
	}
	fetched = listing{Region: file.region, Fetched: time.Now()}
	for _, found := range targets {
		listed := machine{ID: found.ID, Name: found.Name, State: found.State}
		if found.Kind == target.Node {
			listed.Hostname = found.PrivateDNS
		}
		fetched.Machines = append(fetched.Machines, listed)
	}
	file.save(fetched)
	return fetched, true
}
