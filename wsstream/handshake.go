package wsstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
)

type handshakeRequest struct {
	AgentVersion           string
	RequestedClientActions []requestedAction
}

type requestedAction struct {
	ActionType       string
	ActionParameters struct {
		SessionType string
	}
}

type handshakeResponse struct {
	ClientVersion          string
	ProcessedClientActions []processedAction
	Errors                 []string
}

type processedAction struct {
	ActionType   string
	ActionStatus int
	ActionResult json.RawMessage
	Error        string
}

const (
	actionSucceeded   = 1
	actionUnsupported = 3
)

type agentInfo struct {
	version string
}

// newerThan compares dotted versions. An agent that gives none counts as old.
func (a agentInfo) newerThan(version string) bool {
	numbers := func(dotted string) (parts []int) {
		for part := range strings.SplitSeq(dotted, ".") {
			n, _ := strconv.Atoi(part)
			parts = append(parts, n)
		}
		return parts
	}
	return slices.Compare(numbers(a.version), numbers(version)) > 0
}

// handshake consumes the agent's frames up to the end of its handshake.
func (c *Conn) handshake() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for !c.in.ready() && c.err == nil {
			c.changed.Wait()
		}
		if !c.in.ready() {
			if errors.Is(c.err, ErrRefused) || errors.Is(c.err, io.EOF) {
				return errors.New("AWS closed the session before the agent's handshake, and gave no reason")
			}
			return c.err
		}
		next, err := c.take()
		if err != nil {
			return err
		}
		switch next.payloadType {
		case payloadHandshakeRequest:
			if err := c.answerHandshake(next.bytes); err != nil {
				return err
			}
		case payloadHandshakeComplete:
			c.completeHandshake(next.bytes)
			return nil
		case payloadData:
			return errors.New("the session is not a port session: the agent sent data without a handshake")
		}
	}
}

func (c *Conn) answerHandshake(payload []byte) error {
	var request handshakeRequest
	if err := json.Unmarshal(payload, &request); err != nil {
		return fmt.Errorf("cannot read the agent's handshake: %w", err)
	}
	c.agent.version = request.AgentVersion

	response := handshakeResponse{ClientVersion: protocolLevel}
	for _, action := range request.RequestedClientActions {
		processed := processedAction{ActionType: action.ActionType, ActionStatus: actionSucceeded}
		switch sessionType := action.ActionParameters.SessionType; {
		case action.ActionType != "SessionType":
			// The agent decides whether it can go on without.
			processed.ActionStatus, processed.Error = actionUnsupported, "unsupported action "+action.ActionType
		case sessionType != "Port":
			return fmt.Errorf("the session is not a port session but %q", sessionType)
		default:
			c.portSession = true
		}
		response.ProcessedClientActions = append(response.ProcessedClientActions, processed)
	}
	encoded, err := json.Marshal(response)
	if err != nil {
		return err
	}
	c.out.control(payloadHandshakeResponse, encoded)
	c.nudgeWriter()
	return nil
}

func (c *Conn) completeHandshake(payload []byte) {
	var complete struct{ CustomerMessage string }
	_ = json.Unmarshal(payload, &complete) // the message is only for people
	c.config.Logger.Debug("handshake complete",
		zap.String("agent", c.agent.version), zap.String("message", complete.CustomerMessage))

	if c.portSession {
		c.out.probe.size = c.config.FrameSize
	}
	if !c.dataArrived {
		c.out.holdFrom = time.Now()
	}
}
