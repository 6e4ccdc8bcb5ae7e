package datachannel

import (
	"context"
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

// Handshake is what the agent said about a session. A shell without encryption has
// no handshake, and leaves all of this empty.
type Handshake struct {
	AgentVersion string
	// SessionType is "Port", "Standard_Stream", "InteractiveCommands" or "NonInteractiveCommands".
	SessionType string
	// Forwarding is set for a port session that carries many connections, not one.
	Forwarding bool
	// LocalPort, or else LocalSocket, is where a forwarding client is asked to listen.
	LocalPort, LocalSocket string
	// Message is for people.
	Message string
}

// AgentNewerThan compares dotted versions. An agent that gave none counts as old.
func (h Handshake) AgentNewerThan(version string) bool {
	numbers := func(dotted string) (parts []int) {
		for part := range strings.SplitSeq(dotted, ".") {
			n, _ := strconv.Atoi(part)
			parts = append(parts, n)
		}
		return parts
	}
	return slices.Compare(numbers(h.AgentVersion), numbers(version)) > 0
}

// Handshake returns what the agent said about the session.
func (c *Conn) Handshake() Handshake { return c.agent }

type handshakeRequest struct {
	AgentVersion           string
	RequestedClientActions []requestedAction
}

type requestedAction struct {
	ActionType       string
	ActionParameters struct {
		SessionType string
		Properties  json.RawMessage // its shape depends on SessionType
		KMSKeyID    string
		Challenge   string
	}
}

type portProperties struct {
	Type                string
	PortNumber          string
	LocalPortNumber     string
	LocalConnectionType string
	LocalUnixSocket     string
}

type handshakeResponse struct {
	ClientVersion          string
	ProcessedClientActions []processedAction
	Errors                 []string
}

type processedAction struct {
	ActionType   string
	ActionStatus int
	ActionResult *encryptionResult
	Error        string
}

const (
	actionSucceeded   = 1
	actionFailed      = 2
	actionUnsupported = 3
)

// handshake consumes the agent's frames up to the end of its handshake.
func (c *Conn) handshake(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for !c.in.ready() && c.err == nil {
			c.changed.Wait()
		}
		if !c.in.ready() {
			return c.endedInHandshakeLocked()
		}
		// A shell without encryption has no handshake, and begins with its data.
		if c.in.taken == 0 && c.in.nextType() == payloadData {
			if c.config.Shell == nil {
				return errors.New("the session is not a port session: the agent sent data without a handshake")
			}
			return nil
		}
		next, err := c.takeLocked()
		if err != nil {
			return err
		}
		switch next.payloadType {
		case payloadHandshakeRequest:
			err = c.answerHandshakeLocked(ctx, next.bytes)
		case payloadData:
			err = c.keepEarlyDataLocked(next.bytes)
		case payloadChallenge:
			err = c.answerChallengeLocked(next.bytes)
		case payloadHandshakeComplete:
			c.completeHandshakeLocked(next.bytes)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// keepEarlyDataLocked saves data for Read. No agent is known to send any in the middle
// of its handshake, but to drop it would be a silent loss.
func (c *Conn) keepEarlyDataLocked(data []byte) error {
	if len(c.unread)+len(data) > maxMessageSize {
		return fmt.Errorf("the agent sent over %d MiB of data before it completed its handshake", maxMessageSize>>20)
	}
	c.unread = append(c.unread, data...)
	return nil
}

// endedInHandshakeLocked explains a stream that ended before its handshake did. The
// result is nil for a command that had no handshake and printed nothing.
func (c *Conn) endedInHandshakeLocked() error {
	if !errors.Is(c.err, ErrRefused) && !errors.Is(c.err, io.EOF) {
		return c.err
	}
	if c.in.taken == 0 && c.config.Shell != nil {
		return nil
	}
	return errors.New("AWS closed the session during the agent's handshake, and gave no reason")
}

// answerHandshakeLocked also tells the agent of a failure that it returns.
func (c *Conn) answerHandshakeLocked(ctx context.Context, payload []byte) error {
	var request handshakeRequest
	if err := json.Unmarshal(payload, &request); err != nil {
		return fmt.Errorf("cannot read the agent's handshake: %w", err)
	}
	c.agent.AgentVersion = request.AgentVersion

	var failure error
	response := handshakeResponse{ClientVersion: protocolLevel}
	for _, action := range request.RequestedClientActions {
		processed := processedAction{ActionType: action.ActionType, ActionStatus: actionSucceeded}
		var err error
		parameters := action.ActionParameters
		switch action.ActionType {
		case "SessionType":
			err = c.adoptSessionTypeLocked(parameters.SessionType, parameters.Properties)
		case "KMSEncryption":
			processed.ActionResult, err = c.startEncryptionLocked(ctx, parameters.KMSKeyID, parameters.Challenge)
		default:
			// The agent decides whether it can go on without.
			processed.ActionStatus = actionUnsupported
			processed.Error = "unsupported action " + action.ActionType
		}
		if err != nil {
			failure = err
			processed.ActionStatus = actionFailed
			processed.Error = "the client cannot do this"
		}
		response.ProcessedClientActions = append(response.ProcessedClientActions, processed)
	}
	return errors.Join(failure, c.sendJSONLocked(payloadHandshakeResponse, response))
}

func (c *Conn) sendJSONLocked(t payloadType, message any) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	c.out.control(t, encoded)
	c.wakeWriter()
	return nil
}

func (c *Conn) adoptSessionTypeLocked(sessionType string, properties json.RawMessage) error {
	c.agent.SessionType = sessionType
	if sessionType != "Port" {
		if c.config.Shell == nil {
			return fmt.Errorf("the session is not a port session but %q", sessionType)
		}
		return nil
	}
	var port portProperties
	_ = json.Unmarshal(properties, &port) // a member of another type is left empty
	c.portSession = true
	c.agent.Forwarding = port.Type == "LocalPortForwarding"
	c.agent.LocalPort = port.LocalPortNumber
	c.forwardsSSH = c.agent.Forwarding && port.PortNumber == "22"
	if port.LocalConnectionType == "unix" {
		c.agent.LocalSocket = port.LocalUnixSocket
	}
	return nil
}

func (c *Conn) completeHandshakeLocked(payload []byte) {
	var complete struct{ CustomerMessage string }
	_ = json.Unmarshal(payload, &complete) // the message is only for people
	c.agent.Message = complete.CustomerMessage
	c.config.Logger.Debug("handshake complete",
		zap.String("agent", c.agent.AgentVersion), zap.String("message", c.agent.Message))

	if c.forwardsSSH || c.config.FrameSize > baseFrameSize {
		c.allowSpeedLocked()
	}
	if !c.dataArrived {
		c.out.holdFrom = time.Now()
	}
}
