package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
)

// showRecording reads nothing of the recording. Its script does that, by itself only if the session is over.
func showRecording(v *visit) error {
	page := struct {
		ID                    string
		Of                    *history.Detail
		IsRunning, HasScreens bool
	}{ID: v.r.PathValue("id"), Of: v.connection, HasScreens: hasScreens()}
	if v.connection != nil && v.connection.Ended.IsZero() {
		seal, _ := recording.NewArchive(v.records, nil).NewReader(v.ctx).Seal(v.ctx, page.ID)
		page.IsRunning = seal == nil || !seal.Ended
	}
	v.w.Header().Set("Content-Security-Policy", screenPolicy)
	return v.render(http.StatusOK, "recording", "Recording", page)
}

// serveReel answers with the reel that has the field reel as its number, or else the field t as one of its seconds.
func serveReel(v *visit) error {
	id := v.r.PathValue("id")
	second, _ := strconv.ParseFloat(v.field("t"), 64)
	number, err := strconv.Atoi(v.field("reel"))
	if err != nil {
		number = -1
	}
	if err := v.site().BeginReading(v.ctx, id, true); err != nil {
		return err
	}
	reel, err := recording.NewArchive(v.records, nil).NewReader(v.ctx).Reel(v.ctx, id, number, second)
	if err != nil && len(reel.Events) == 0 {
		return explainMissing(err)
	}
	v.report(err)
	content, err := json.Marshal(struct {
		recording.Reel
		Problem string `json:"problem"`
	}{reel, v.problems()})
	if err != nil {
		return err
	}
	return v.answer(http.StatusOK, "application/json", content)
}

func explainMissing(err error) error {
	if errors.Is(err, recording.ErrNoRecording) || errors.As(err, new(recording.ExpiredError)) {
		return refusal{http.StatusNotFound, sentence(err.Error())}
	}
	return err
}

// serveWatcher shows nothing until the user has been told. A watcher counts as one of its own user's connections.
func serveWatcher(v *visit) error {
	defer v.endAtDrain()()
	id, site := v.r.PathValue("id"), v.site()
	return v.serveSocket(nil, func(s *socket) (string, error) {
		release, ok := v.access.Limits.TakeConnection(v.conn.User)
		if !ok {
			return sentence(v.conn.Deny(asked, "too many connections").Error()), nil
		}
		defer release()
		if err := site.BeginReading(v.ctx, id, true); err != nil {
			return "", err
		}
		_, err := site.Follow(v.ctx, id, recording.Watching(func(screen recording.Screen) error {
			if v.conn.Ended() {
				return v.conn.Cause()
			}
			return s.send(message{Screen: &screen})
		}))
		return "The session has ended.", explainMissing(err)
	})
}
