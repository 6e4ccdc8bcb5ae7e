package sshuser

import (
	"cmp"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// noUser is what ssh is given if the machine's user cannot be told. ssh takes it only if no user is stated, so
// `connect` can tell a stated name from ssh's own default even where both are the local user's.
const noUser = "ssm-proxy.no-user"

// A Choice is what was found while ssh read its configuration. The `connect` of the same ssh
// takes it over, so that it neither asks again nor dials a machine that has another user.
type Choice struct {
	// User is the one that ssh logs in as.
	User string `json:"user"`
	// LocalUser is the one that ssh has if it is given no other.
	LocalUser string `json:"local_user"`
	// Candidates are the machines to try, each of which has that user.
	Candidates []target.Target `json:"candidates"`
	// Refused says that the login must not go on, and that the reason has been shown.
	Refused bool `json:"refused"`
	// Problem, Hint and Flags say why User is noUser.
	Problem string `json:"problem,omitempty"`
	Hint    string `json:"hint,omitempty"`
	Flags   string `json:"flags,omitempty"`
	// Key is a digest of the settings that the lookup used. A `connect` with other settings ignores the choice.
	Key string `json:"question"`

	// Identity is a digest of the credentials, the region and the flags that the session will have.
	Identity string `json:"identity,omitempty"`
	// Socket is the name at which ssh keeps this connection, if it has been given one.
	Socket string `json:"socket,omitempty"`
	// IsEarly says that the choice was made at the top of ssh's configuration, and is not to be made again at its end.
	IsEarly bool `json:"early,omitempty"`
}

const choices process.Record[Choice] = "users"

func (c Choice) unknownUser(host string) error {
	return &hint.Error{
		Problem: cmp.Or(c.Problem, "cannot tell the user of "+host),
		Hint:    cmp.Or(c.Hint, target.HintStateUser),
		Flags:   c.Flags,
	}
}

// Take returns the choice that was made for our parent's login, which is empty if there was none.
// An error, or a choice that is Refused, says that the login must not go on.
func Take(key string, destination target.Destination) (Choice, error) {
	choice, found := choices.Load()
	if found {
		choices.Remove()
	}
	switch {
	case destination.User == noUser:
		return Choice{}, choice.unknownUser(destination.Host)
	case choice.Socket != "" && (choice.Key != key || destination.User != choice.User && destination.User != ""):
		return Choice{}, &hint.Error{
			Problem: fmt.Sprintf("ssh would keep the connection to %s under the name of another", destination.Host),
			Hint:    "Its configuration gave two answers when it was read twice. Pass -S none.",
		}
	case choice.Socket != "":
		return choice, nil
	case !found, choice.Key != key, choice.User == noUser:
		return Choice{}, nil
	case destination.User == choice.User:
		return choice, nil
	case destination.User == choice.LocalUser:
		return Choice{}, &hint.Error{
			Problem: fmt.Sprintf("ssh did not take the user %s for %s", choice.User, destination.Host),
			Hint:    "Write USER@TARGET, or run `ssm-proxy setup --refresh`.",
		}
	}
	return Choice{}, nil
}

// Chose reports whether a user or a socket was chosen for our parent.
func Chose(name string) bool {
	choice, found := choices.Load()
	return found && !choice.Refused && (choice.User == name || choice.Socket == name)
}
