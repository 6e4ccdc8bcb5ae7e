package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// signInTimeout is more than a question and an approval can take, so it ends only a wait for a stopped process.
const signInTimeout = 15 * time.Minute

func (r *resolver) singleSignOn(p profile) (source, error) {
	all, session, err := r.files.ssoSettings(p, "sso_account_id", "sso_role_name")
	if err != nil {
		return source{}, err
	}
	role := ssologin.Role{
		Portal:  newPortal(all, session, r.config),
		Account: all.word("sso_account_id"),
		Name:    all.word("sso_role_name"),
	}
	// The token makes a logout, or a login as someone else, take effect on our cache.
	token, _ := bounded.ReadFile(role.Portal.TokenPath(), awsapi.MaxTokenSize)
	return source{
		provider:    role,
		description: "the SSO login of profile " + p.name,
		portal:      &role.Portal,
		account:     role.Account,
		identity:    []string{role.Portal.StartURL, role.Account, role.Name, statedir.Name(string(token))},
		sharing:     untilExpiry,
	}, nil
}

var portalKeys = []string{"sso_start_url", "sso_region"}

// ssoSettings returns a profile's settings with those of its sso-session, if it has one.
func (f *files) ssoSettings(p profile, alsoRequired ...string) (all settings, session string, err error) {
	session = p.reference("sso_session", func(name string) bool { return f.ssoSessions[name] != nil })
	shared := f.ssoSessions[session]
	if session != "" && shared == nil {
		return nil, "", fmt.Errorf("profile %q names the sso-session %q, which does not exist", p.name, session)
	}
	for _, key := range portalKeys {
		if p.word(key) != "" && shared.word(key) != "" && p.word(key) != shared.word(key) {
			return nil, "", fmt.Errorf("profile %q and its sso-session differ on %s", p.name, key)
		}
	}
	all = merge(shared, p.settings)
	for _, key := range slices.Concat(portalKeys, alsoRequired) {
		if all.word(key) == "" {
			return nil, "", fmt.Errorf("profile %q uses SSO, but has no %s", p.name, key)
		}
	}
	return all, session, nil
}

func newPortal(all settings, session string, base aws.Config) ssologin.Portal {
	portal := ssologin.Portal{
		Session:  session,
		StartURL: all.word("sso_start_url"),
		Config:   base.Copy(),
		Folder:   awsFolder("sso"),
	}
	portal.Config.Region = all.word("sso_region")
	if session != "" {
		portal.Scopes = strings.Fields(strings.ReplaceAll(all.word("sso_registration_scopes"), ",", " "))
	}
	return portal
}

// FindPortal returns the portal of an sso-session or, if that is empty, where the selected profile signs in,
// whatever keys the environment has. If no profile is selected and the default does not sign in, the files'
// only portal will do.
func FindPortal(options Options, session string) (ssologin.Portal, error) {
	portal, err := findPortal(options, session)
	if err != nil {
		return portal, explainLoad(err)
	}
	return portal, nil
}

func findPortal(options Options, session string) (ssologin.Portal, error) {
	f, selected, err := readProfile(options)
	if err != nil {
		return ssologin.Portal{}, err
	}
	base, usesSSO := f.ssoBase(selected)
	if session == "" && !usesSSO {
		profiles, sessions := f.oneProfileForEachPortal(), slices.Sorted(maps.Keys(f.ssoSessions))
		switch {
		case options.selectedProfile() != "" || len(profiles) > 1 || len(profiles) == 0 && len(sessions) != 1:
			return ssologin.Portal{}, notSSO(selected.name, base, profiles, sessions)
		case len(profiles) == 1:
			selected = f.profile(profiles[0])
			base, _ = f.ssoBase(selected)
		default:
			session = sessions[0]
		}
	}
	var all settings
	if session != "" {
		all, err = f.ssoSession(session)
	} else {
		all, session, err = f.ssoSettings(base)
	}
	if err != nil {
		return ssologin.Portal{}, err
	}
	calls, err := configure(f, selected, options)
	return newPortal(all, session, calls), err
}

func (f *files) ssoSession(name string) (settings, error) {
	found := f.ssoSessions[name]
	if found == nil {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("there is no sso-session %q", name),
			Hint: hint.DidYouMean(hint.Nearest(name, slices.Sorted(maps.Keys(f.ssoSessions)))) +
				"Check --sso-session against the [sso-session NAME] sections of ~/.aws/config.",
		}
	}
	for _, key := range portalKeys {
		if found.word(key) == "" {
			return nil, fmt.Errorf("the sso-session %q has no %s", name, key)
		}
	}
	return found, nil
}

// SSOSessions returns the names of the config file's sso-sessions, sorted.
func SSOSessions() ([]string, error) {
	f, err := readFiles()
	if err != nil {
		return nil, explainLoad(err)
	}
	return slices.Sorted(maps.Keys(f.ssoSessions)), nil
}

// ssoBase follows source_profile, as baseOf does, to the profile that signs in.
func (f *files) ssoBase(p profile) (base profile, usesSSO bool) {
	var visited []string
	for p.assumesRole() && !slices.Contains(visited, p.name) {
		visited = append(visited, p.name)
		p = f.profile(cmp.Or(p.reference("source_profile", f.has), p.name))
		if p.hasKeys() {
			break
		}
	}
	return p, p.word("sso_session") != "" || p.word("sso_start_url") != ""
}

func (f *files) oneProfileForEachPortal() []string {
	var names, portals []string
	for _, name := range f.profileNames() {
		p := f.profile(name)
		portal := cmp.Or(p.word("sso_session"), p.word("sso_start_url"))
		if portal != "" && !slices.Contains(portals, portal) {
			portals = append(portals, portal)
			names = append(names, name)
		}
	}
	return names
}

func notSSO(name string, base profile, profiles, sessions []string) error {
	if base.word("login_session") != "" {
		return &hint.Error{
			Problem: fmt.Sprintf("profile %s uses a console login, which only the AWS CLI can make", name),
			Hint:    runConsoleLogin(base),
		}
	}
	err := &hint.Error{
		Problem: fmt.Sprintf("profile %s does not use IAM Identity Center", name),
		Hint:    "Give it an sso_session in ~/.aws/config, as `aws configure sso` does.",
	}
	if len(profiles) > 0 {
		err.Hint = "Choose one that does with --profile, such as " + strings.Join(profiles, " or ") + "."
	} else if len(sessions) > 0 {
		var quoted []string
		for _, session := range sessions {
			quoted = append(quoted, quoteForShell(session))
		}
		err.Hint = "Choose a portal with --sso-session, such as " + strings.Join(quoted, " or ") + "."
	}
	return err
}

// LoginCommand is the command with which a profile signs in.
func LoginCommand(profile string) string {
	return "ssm-proxy login --profile " + quoteForShell(profile)
}

// offerSignIn returns nil once there is a new login, and otherwise the error to report.
func (c *credentials) offerSignIn(expired *ssologin.ExpiredError) error {
	login := expired.Portal.TokenPath()
	fix := fmt.Sprintf("Run `%s`.", LoginCommand(c.options.ProfileName()))
	if c.options.OfferSignIn == nil || c.hasServed() {
		return c.signInNeeded(login, expired.Error(), fix)
	}
	ctx, cancel := context.WithTimeout(context.Background(), signInTimeout)
	defer cancel()
	err := c.options.OfferSignIn(ctx, expired)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNoTerminal) || errors.Is(err, ssologin.ErrDeclined):
		return c.signInNeeded(login, expired.Error(), fix)
	}
	return c.signInNeeded(login, fmt.Sprintf("%v, and %v", expired, err), fix)
}
