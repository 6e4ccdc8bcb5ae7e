package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bonded"
)

// bannerTimeout allows for an sshd on a host that is under load.
const bannerTimeout = 15 * time.Second

func (d *examination) checkTarget(ctx context.Context) (string, error) {
	candidates, err := d.env.Candidates(ctx, d.query)
	if err != nil {
		return "", d.env.FailedOn("cannot find it", d.query, err)
	}
	if err := d.choose(ctx, candidates); err != nil {
		return "", err
	}
	if !d.instance.LookedUp {
		described, err := d.env.Resolver.Describe(ctx, d.instance)
		if awsapi.IsDenied(err) {
			return "", skipped(report.Explain(err).Problem) // An id works without the lookup.
		}
		if err != nil {
			return "", d.env.FailedOn("cannot find it", d.query, err)
		}
		d.instance = described
	}
	facts := d.instance.Facts
	if facts.State != "" && facts.State != "running" {
		return "", &hint.Error{Problem: d.instance.ID + " is " + facts.State, Hint: "Start it, or connect with --start."}
	}
	return fmt.Sprintf("%s, %q, %s", d.instance.ID, d.instance.Name, facts.Platform), nil
}

// choose takes the first of the candidates, whose region may not be the first that was searched.
func (d *examination) choose(ctx context.Context, candidates []target.Target) (err error) {
	d.instance = candidates[0]
	d.others = candidates[1:min(len(candidates), cli.MaxTries)]
	d.aws, err = d.env.AWS(ctx, d.instance.Scope)
	return err
}

func (d *examination) checkAgent(ctx context.Context) (string, error) {
	finding, err := d.askAgent(ctx)
	for errors.Is(err, errNotConnected) && len(d.others) > 0 {
		if err := d.choose(ctx, d.others); err != nil {
			return "", err
		}
		finding, err = d.askAgent(ctx)
		finding += " on another match, " + d.instance.ID
	}
	if errors.Is(err, errNotConnected) {
		return "", d.suggestEndpoint(ctx)
	}
	return finding, err
}

var errNotConnected = &hint.Error{
	Problem: "the SSM agent is not connected",
	Hint: "Check that the agent runs, that the instance's role has AmazonSSMManagedInstanceCore, " +
		"and that it can reach the ssm and ssmmessages endpoints on port 443.",
}

func (d *examination) askAgent(ctx context.Context) (string, error) {
	reply, err := ssm.NewFromConfig(d.aws).GetConnectionStatus(ctx, &ssm.GetConnectionStatusInput{Target: &d.instance.ID})
	switch {
	case awsapi.IsDenied(err):
		return "", skipped("ssm:GetConnectionStatus is denied, and only doctor needs it")
	case err != nil:
		return "", err
	case !strings.EqualFold(string(reply.Status), string(types.ConnectionStatusConnected)):
		return "", errNotConnected
	}
	return "connected", nil
}

// checkPermissions makes the calls themselves, on a session of its own: a policy's
// conditions defeat any other test. Failures other than denials are left to the
// later checks.
func (d *examination) checkPermissions(ctx context.Context) (string, error) {
	if err := d.prepareLogin(); err != nil {
		return "", err
	}
	stream, err := d.env.Transport.Dial(ctx, d.instance, d.conn.port)
	refusal, refused := errors.AsType[*datachannel.UpgradeError](err)
	if awsapi.IsDenied(err) || refused && refusal.StatusCode == http.StatusForbidden {
		return "", err
	}
	if err != nil {
		return "", skipped("no session could be opened")
	}
	defer stream.Abort()
	api := ssm.NewFromConfig(d.aws)
	if _, err := api.ResumeSession(ctx, &ssm.ResumeSessionInput{SessionId: new(stream.ID())}); awsapi.IsDenied(err) {
		return "", err
	}
	if _, err := api.TerminateSession(ctx, &ssm.TerminateSessionInput{SessionId: new(stream.ID())}); awsapi.IsDenied(err) {
		// Only the agent can end the session now, and it loses what comes before it has reached the port.
		_ = stream.SetReadDeadline(time.Now().Add(bannerTimeout))
		_, _ = stream.Read(make([]byte, 1))
		return "", err
	}
	if d.login.Signer == nil {
		return "may start, resume and end sessions", nil
	}
	if err := d.access.Push(ctx, d.login); awsapi.IsDenied(err) {
		return "", err
	}
	return "may start, resume and end sessions, and deliver keys", nil
}

func (d *examination) prepareLogin() (err error) {
	if d.env.Options.KeyDelivery == keys.NoDelivery {
		d.login = login.Request{To: d.instance, Port: d.conn.port}
		return nil
	}
	d.login, err = d.env.OwnLogin(d.instance, d.conn.port, d.conn.user)
	return err
}

func (d *examination) checkTunnel(ctx context.Context) (string, error) {
	finding, err := d.greet(ctx)
	if _, warned := errors.AsType[warning](err); err != nil && !warned && d.conn.port != target.SSHPort {
		err = blameConfigured(err, "Port", strconv.Itoa(d.conn.port))
	}
	return finding, err
}

func (d *examination) greet(ctx context.Context) (string, error) {
	var err error
	if d.tunnel, err = d.access.Tunnel(ctx, d.login); err != nil {
		return "", err
	}
	_ = d.tunnel.SetReadDeadline(time.Now().Add(bannerTimeout))
	line, err := d.tunnel.Greeting()
	_ = d.tunnel.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return "", &hint.Error{
			Problem: fmt.Sprintf("port %d said nothing for %v", d.conn.port, bannerTimeout),
			Hint:    "Check that sshd is what listens there, and the instance's load.",
		}
	}
	if err != nil {
		return "", err
	}
	finding := fmt.Sprintf("port %d says %.60q", d.conn.port, line)
	if !strings.HasPrefix(line, "SSH-") {
		// A server may send other lines before its version, so the login is left to judge.
		return "", warning{finding + ", which is not SSH", "Check that sshd is what listens there."}
	}
	return finding, nil
}

func (d *examination) checkLogin(ctx context.Context) (string, error) {
	if d.login.Signer == nil {
		return "", skipped("with --key-delivery none only ssh has the key")
	}
	client, err := d.tunnel.LogIn(ctx)
	if err != nil {
		err = d.env.SuggestUser(ctx, d.instance, d.conn.user, err)
		if errors.Is(err, login.ErrDenied) && d.For == SSH && d.Destination.User == "" && d.conn.isUserStated {
			err = blameConfigured(err, "User", d.conn.user)
		}
		return "", err
	}
	_ = client.Serve().Close()
	return fmt.Sprintf("logged in as %q; the host key matches its pin", d.conn.user), nil
}

func (d *examination) closeTunnel() {
	if d.tunnel != nil {
		d.tunnel.Abort()
	}
}

// checkUser chooses the user that the later checks log in as.
func (d *examination) checkUser(ctx context.Context) (string, error) {
	if d.conn.user != "" {
		return fmt.Sprintf("%q, as stated by %s", d.conn.user, cmp.Or(d.conn.Origins.User, "ssh's configuration")), nil
	}
	user, err := d.env.DefaultUser(ctx, d.instance)
	if err != nil {
		return "", err
	}
	d.conn.user = user
	if d.conn.route != nil && !d.conn.choosesUser {
		return "", warning{
			fmt.Sprintf("its user is %q, but plain ssh would try %q", user, d.conn.fallbackUser),
			fmt.Sprintf("Write %s@%s, or run `ssm-proxy setup`.", user, d.conn.route.host),
		}
	}
	return fmt.Sprintf("%q, from its tag or its system", user), nil
}

// checkTransport says whether a bond is in use. It looks afresh, whatever has been remembered.
func (d *examination) checkTransport(ctx context.Context) (string, error) {
	way, wantsBond := d.env.Options.Way(d.env.Transport).(bonded.Transport)
	if !wantsBond {
		return "a plain session", nil
	}
	stream, err := way.Bond(ctx, d.instance, d.conn.port)
	if unusable, ok := errors.AsType[*bonded.UnusableError](err); ok {
		return "", warning{"a plain session: " + unusable.Reason, "For a bond, install ssm-bondd on the instance."}
	}
	if err != nil {
		return "", err
	}
	stream.Abort()
	return fmt.Sprintf("a bond, through ssm-bondd on port %d", way.Port), nil
}
