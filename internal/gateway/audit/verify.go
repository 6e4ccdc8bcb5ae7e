package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// A Verifier follows the chains in the files of a log, which it must be given in order. Set its fields first.
type Verifier struct {
	Keys signed.Keys
	// Reached has lines that chains are known to have. They must have been read before the files are.
	Reached []Head
	// UnsignedUntil is the latest time for a line from before there were chains. Zero allows any.
	UnsignedUntil time.Time
	// Since lets a chain's start be missing, if the log goes back to this time.
	Since time.Time

	// Fault is told of each thing that is wrong, and Note of what cannot be proved.
	Fault func(error)
	Note  func(string)
	// Visit gets each event of a chain, and the size of its line.
	Visit func(event Event, size int)

	// Lines counts those in chains, and Unsigned those from before.
	Lines, Unsigned int

	chains  map[string]*followed
	reached map[string][]Head
}

// followed is how far one chain has been read.
type followed struct {
	Head
	at       string // the file and line
	signed   int64  // the last signed line's sequence number
	signedAt string
	stopped  bool
}

// Read checks a file.
func (v *Verifier) Read(ctx context.Context, path string) error {
	if v.chains == nil {
		v.chains, v.reached = map[string]*followed{}, map[string][]Head{}
		for _, head := range v.Reached {
			v.reached[head.Chain] = append(v.reached[head.Chain], head)
		}
	}
	number, strangers := 0, 0
	var latest time.Time // of a line in a chain
	err := eachLine(path, func(line []byte) error {
		number++
		var event Event
		at := fmt.Sprintf("%s:%d", path, number)
		err := json.Unmarshal(line, &event)
		switch {
		case len(line) == 0:
		case err == nil && event.Version == formatVersion && event.Chain != "":
			latest = event.Time
			v.follow(event, line, at)
		case !v.checkUnchained(line, at, latest):
			strangers++
		}
		return ctx.Err()
	})
	if strangers > 0 {
		v.Note(fmt.Sprintf("%s has lines that are no events, and that nothing proves: %d", path, strangers))
	}
	return err
}

// checkUnchained is false for a line that is no event. A torn write leaves one, and a container's log has the
// gateway's messages too. It reads the keys exactly, as other programs do and a struct does not.
func (v *Verifier) checkUnchained(line []byte, at string, latest time.Time) (isEvent bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(line, &fields) != nil || fields["event"] == nil {
		return false
	}
	var written time.Time
	switch err := json.Unmarshal(fields["time"], &written); {
	case err != nil, string(fields["version"]) != fmt.Sprint(formatVersion), fields["chain"] != nil:
		v.fault(at, "was edited, or is from a newer ssm-gatewayd")
	case !v.UnsignedUntil.IsZero() && written.After(v.UnsignedUntil), written.Before(latest.Add(-time.Minute)):
		v.fault(at, "is in no chain, and is from after signing began: it was forged, or an older gateway wrote it")
	default:
		v.Unsigned++
	}
	return true
}

func (v *Verifier) fault(at, format string, values ...any) {
	v.Fault(signed.Fault{Name: at, Problem: fmt.Sprintf(format, values...)})
}

func (v *Verifier) follow(event Event, line []byte, at string) {
	v.Lines++
	chain, known := v.chains[event.Chain]
	if !known {
		chain = &followed{Head: Head{Chain: event.Chain}, signedAt: at}
		v.chains[event.Chain] = chain
	}
	switch missing := event.Sequence - chain.Sequence - 1; {
	case missing < 0 && event.Kind == Start && event.Sequence > chain.signed:
		v.fault(chain.at, "is not a line that the gateway wrote: the %d before the start at %s were inserted", -missing, at)
	case missing < 0:
		v.fault(at, "is out of order: it was moved, repeated or inserted")
		return
	case missing > 0 && !known && !event.Time.After(v.Since):
	case missing > 0:
		v.fault(at, "follows a gap: lines %d to %d of chain %s were removed, moved or damaged",
			chain.Sequence+1, event.Sequence-1, event.Chain)
	case event.Previous != chain.Digest && known:
		v.fault(chain.at, "is not the line that %s followed: one of the two was edited", at)
	case chain.stopped && event.Kind != Start:
		v.fault(at, "follows a stop, and is no start: it was inserted")
	}
	chain.Sequence, chain.Digest, chain.at = event.Sequence, digestOf(line), at
	chain.stopped = event.Kind == Stop
	if event.Kind.isSigned() {
		v.checkSignature(chain, line)
	}
	for _, head := range v.reached[event.Chain] {
		if head.Sequence == chain.Sequence && head.Digest != chain.Digest {
			v.fault(at, "is not the line that the gateway wrote there: it or one before it was edited")
		}
	}
	v.Visit(event, len(line))
}

func (v *Verifier) checkSignature(chain *followed, line []byte) {
	err := v.Keys.Check(signedName(chain.Chain), line)
	if fault, ok := errors.AsType[signed.Fault](err); ok {
		v.fault(chain.at, "%s, or a line since %s was", fault.Problem, chain.signedAt)
	} else if errors.Is(err, signed.ErrUnsigned) {
		v.fault(chain.at, "has lost its signature")
	} else if err != nil {
		v.Fault(err)
	}
	chain.signed, chain.signedAt = chain.Sequence, chain.at
}

// Chains returns the chains that have been read, and whether each has a signed line.
func (v *Verifier) Chains() map[string]bool {
	chains := map[string]bool{}
	for id, chain := range v.chains {
		chains[id] = chain.signed > 0
	}
	return chains
}

// End checks the ends of the chains that have been read.
func (v *Verifier) End() {
	for _, id := range slices.Sorted(maps.Keys(v.chains)) {
		chain, last := v.chains[id], int64(0)
		for _, head := range v.reached[id] {
			last = max(last, head.Sequence)
		}
		switch {
		case chain.Sequence < last:
			v.fault(chain.at, "ends chain %s at line %d of at least %d: the log was cut short", id, chain.Sequence, last)
		case chain.signed == 0:
			v.fault(chain.at, "ends chain %s, which has no signed line: it was forged or edited", id)
		case chain.signed < chain.Sequence:
			v.Note(fmt.Sprintf("the lines of chain %s after %s are not signed yet: %d",
				id, chain.signedAt, chain.Sequence-chain.signed))
		}
	}
}
