package bond

import (
	"errors"
	"slices"
	"time"
)

// ErrSessionClosed is wrapped by the error of a [Link] whose session the service has closed.
var ErrSessionClosed = errors.New("AWS closed one of the bond's sessions")

// orphanLife is how long a bond is kept once its last lane has been closed from the far side. It lets
// a client with keep-alives replace a session whose agent died.
const orphanLife = time.Minute

// A closeWatcher is the part of the daemon that ends a bond when the service closes one of its sessions, as it
// does for an administrator and at the account's time limits. Its Conn's lock guards it.
//
// Neither end can tell that alone. The client also sees a session close when the daemon drops a lane, and
// the daemon also sees a lane close when the client drops it or the agent dies. So the client reports each
// session that it saw closed, on every lane, and the bond ends unless the daemon had dropped that lane.
type closeWatcher struct {
	conn    *Conn
	version byte
	// hungUp names the latest lanes that were closed from the far side.
	hungUp []secret
	// orphaned is when the last lane became one of them, or zero.
	orphaned time.Time
}

// lostLocked is called while the lane is still attached.
func (w *closeWatcher) lostLocked(l *lane, link *link, cause error) {
	if errors.Is(cause, errGarbled) {
		return
	}
	w.hungUp = appendLatest(w.hungUp, link.name)
	if len(w.conn.links) > 1 {
		return
	}
	w.orphaned = time.Now()
	if w.version < closedVersion && !l.isStalled() {
		// Such a client reports nothing, and would carry on in a new session.
		w.conn.endLocked(ErrSessionClosed, false)
	}
}

// reportedLocked takes a closed frame, which may come before or after the end of the lane that it names.
func (w *closeWatcher) reportedLocked(name secret) {
	wasKept := slices.Contains(w.hungUp, name)
	for _, link := range w.conn.links {
		wasKept = wasKept || link.name == name
	}
	if wasKept {
		w.conn.endLocked(ErrSessionClosed, true)
	}
}

// appendLatest keeps as many names as a bond can have lanes.
func appendLatest(names []secret, name secret) []secret {
	return append(names[max(0, len(names)-maxLanesPerBond+1):], name)
}
