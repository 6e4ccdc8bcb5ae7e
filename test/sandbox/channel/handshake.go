package channel

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	defaultAgentVersion = "3.3.0.0"
	actionSession       = "SessionType"
	actionSuccess       = 1
)

type handshakeRequest struct {
	AgentVersion           string
	RequestedClientActions []requestedAction
}

type requestedAction struct {
	ActionType       string
	ActionParameters sessionType
}

type sessionType struct {
	SessionType string
	Properties  sessionProperties
}

type sessionProperties struct {
	PortNumber string `json:"portNumber"`
}

type handshakeResponse struct {
	ClientVersion          string
	ProcessedClientActions []struct {
		ActionType   string
		ActionStatus int
		Error        string
	}
}

type handshakeComplete struct {
	HandshakeTimeToComplete time.Duration
	CustomerMessage         string
}

// handshake returns once HandshakeComplete is sent. Its error is for the client.
func (a *agent) handshake(kind sessionType) error {
	began := time.Now()
	a.send(payloadHandshakeRequest, mustJSON(handshakeRequest{a.session.agentVersion, []requestedAction{{actionSession, kind}}}))

	limit := time.NewTimer(handshakeLimit)
	defer limit.Stop()
	select {
	case payload := <-a.response:
		if err := a.checkResponse(payload); err != nil {
			return err
		}
	case <-limit.C:
		return errors.New("handshake timed out")
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
	a.send(payloadHandshakeComplete, mustJSON(handshakeComplete{HandshakeTimeToComplete: time.Since(began)}))
	return nil
}

func (a *agent) checkResponse(payload []byte) error {
	var response handshakeResponse
	if err := json.Unmarshal(payload, &response); err != nil {
		a.session.violate("handshake response: " + err.Error())
		return err
	}
	if err := checkVersion(response.ClientVersion); err != nil {
		a.session.violate("handshake response: " + err.Error())
	}
	for _, action := range response.ProcessedClientActions {
		if action.ActionType != actionSession {
			continue
		}
		if action.ActionStatus != actionSuccess {
			return fmt.Errorf("%s failed on the client with status %d: %s", action.ActionType, action.ActionStatus, action.Error)
		}
		return nil
	}
	a.session.violate("handshake response: no answer to " + actionSession)
	return errors.New("the client did not answer " + actionSession)
}
