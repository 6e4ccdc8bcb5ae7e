package login

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// A Pusher delivers a key that then works for at least a minute.
type Pusher interface {
	Push(ctx context.Context, to target.Target, user string, key ssh.PublicKey) error
	Delivery() keys.Delivery
}

// ErrNeedsOtherDelivery is wrapped by the error for a push that EC2 Instance Connect
// cannot make, and Run Command could.
var ErrNeedsOtherDelivery = errors.New("EC2 Instance Connect cannot deliver the key")

// ErrWantsNoKey is wrapped by the error for a machine whose tag says to deliver no key.
var ErrWantsNoKey = errors.New("the machine takes no delivered key")

// AWSPusher delivers keys through EC2 Instance Connect or Run Command.
type AWSPusher struct {
	Way    keys.Delivery
	Config func(context.Context, target.Scope) (aws.Config, error)
	// Describe finds a target's facts, where the way depends on them.
	Describe func(context.Context, target.Target) (target.Target, error)
}

// Delivery returns the way that is allowed.
func (p AWSPusher) Delivery() keys.Delivery { return p.Way }

// Push delivers a key.
func (p AWSPusher) Push(ctx context.Context, to target.Target, user string, key ssh.PublicKey) error {
	config, err := p.Config(ctx, to.Scope)
	if err != nil {
		return err
	}
	facts := to.Facts
	if facts.Platform == "" && p.Way != keys.ByInstanceConnect {
		if facts, err = p.findFacts(ctx, to); err != nil {
			return err
		}
	}
	way, err := p.wayFor(facts)
	if err != nil {
		return err
	}
	windows := facts.Platform == "windows"
	beyondInstanceConnect := windows || to.Kind == target.Node
	switch {
	case way == keys.ByRunCommand, way == keys.Auto && beyondInstanceConnect:
		return sshkeys.RunCommand{Config: config, Windows: windows}.Push(ctx, to.ID, user, key)
	case beyondInstanceConnect:
		return &hint.Error{
			Problem: "EC2 Instance Connect serves neither Windows nor mi- nodes",
			Hint:    "Deliver the key another way.",
			Err:     ErrNeedsOtherDelivery,
		}
	}
	err = sshkeys.InstanceConnect{Config: config}.Push(ctx, to.ID, user, key)
	return ExplainUnreachable(explainKeySize(key, err))
}

// wayFor follows a machine's tag only for auto, so that a tag cannot turn on Run Command by itself.
func (p AWSPusher) wayFor(facts target.Facts) (keys.Delivery, error) {
	tagged := keys.Delivery(facts.Tags[target.KeyDeliveryTag])
	if p.Way != keys.Auto || tagged == "" {
		return p.Way, nil
	}
	switch tagged {
	case keys.ByInstanceConnect, keys.ByRunCommand, keys.Auto:
		return tagged, nil
	case keys.NoDelivery:
		return "", &hint.Error{
			Problem: fmt.Sprintf("its tag %s is none, so no key is delivered", target.KeyDeliveryTag),
			Hint:    "Use ssh with a key that the machine trusts, or name a way to deliver one.",
			Err:     ErrWantsNoKey,
		}
	}
	return "", &hint.Error{
		Problem: fmt.Sprintf("its tag %s holds %q, which is no way to deliver a key", target.KeyDeliveryTag, tagged),
		Hint:    "Make it instance-connect, run-command or none.",
	}
}

// explainKeySize explains AWS's error. The size is not checked first, in case AWS comes to accept more sizes.
func explainKeySize(key ssh.PublicKey, err error) error {
	parsed, ok := key.(ssh.CryptoPublicKey)
	if !ok || awsapi.ErrorCode(err) != "InvalidArgsException" {
		return err
	}
	public, isRSA := parsed.CryptoPublicKey().(*rsa.PublicKey)
	if !isRSA || public.N.BitLen() == 2048 || public.N.BitLen() == 4096 {
		return err
	}
	return &hint.Error{
		Problem: fmt.Sprintf("EC2 Instance Connect takes RSA keys of 2048 or 4096 bits, not %d", public.N.BitLen()),
		Hint:    "Use such a key or an Ed25519 one.",
		Err:     errors.Join(ErrNeedsOtherDelivery, err),
	}
}

// findFacts fails only for auto, where a tag may forbid a delivery. Run Command finds out the platform by trying.
func (p AWSPusher) findFacts(ctx context.Context, to target.Target) (target.Facts, error) {
	described, err := p.Describe(ctx, to)
	if err != nil && p.Way == keys.Auto {
		return target.Facts{}, fmt.Errorf("cannot read its tag %s: %w", target.KeyDeliveryTag, err)
	}
	return described.Facts, nil
}
