package cp

import (
	"errors"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// explainCutName is for ecs:NAME:PATH and its like, where the first colon has ended the host.
func explainCutName(host string, err error) error {
	if !errors.Is(err, target.ErrNotFound) {
		return err
	}
	name, _ := target.CutAny(host)
	switch strings.ToLower(name) {
	case "aws", "ssm-proxy":
		return &hint.Error{Problem: err.Error(), Hint: "Put a tag that has a colon in brackets: '[aws:KEY=VALUE]:PATH'."}
	case "ecs":
		return &hint.Error{Problem: err.Error(), Hint: "A container has no sshd, so cp cannot reach one."}
	}
	return err
}
