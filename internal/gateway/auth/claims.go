package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// claims is a map, because the configuration chooses which of them matter.
type claims map[string]json.RawMessage

func (c claims) has(name string) bool { return c[name] != nil && string(c[name]) != "null" }

// text is empty unless the claim is a string.
func (c claims) text(name string) string {
	var text string
	_ = json.Unmarshal(c[name], &text)
	return text
}

// isTrue accepts a string too, as some providers send.
func (c claims) isTrue(name string) bool { return string(c[name]) == "true" || c.text(name) == "true" }

const (
	emailClaim    = "email"
	verifiedClaim = "email_verified"
)

// identify says whose token this is.
func (f *Flow) identify(ctx context.Context, token *oauth2.Token) (policy.SignIn, error) {
	stated, err := f.verify(ctx, token)
	if err != nil {
		return policy.SignIn{}, err
	}
	if err := f.complete(ctx, token, stated); err != nil {
		return policy.SignIn{}, err
	}
	user, err := stated.user(f.settings.UserClaim)
	if err != nil {
		return policy.SignIn{}, err
	}
	groups, err := stated.groups(f.settings.GroupsClaim)
	if err != nil {
		return policy.SignIn{}, err
	}
	return policy.SignIn{Subject: stated.text("sub"), User: user, Groups: groups}, nil
}

// verify checks the ID token's signature, issuer, audience and expiry.
func (f *Flow) verify(ctx context.Context, token *oauth2.Token) (claims, error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil, errors.New("the provider sent no ID token")
	}
	verified, err := f.provider.VerifierContext(ctx, &oidc.Config{ClientID: f.settings.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, fmt.Errorf("the ID token is not valid: %w", err)
	}
	var stated claims
	if err := verified.Claims(&stated); err != nil {
		return nil, fmt.Errorf("the ID token is not valid: %w", err)
	}
	if stated.has("azp") && stated.text("azp") != f.settings.ClientID {
		return nil, errors.New("the ID token is not valid: it was issued to another client")
	}
	if f.redirect != nil && verified.Nonce != f.redirect.nonce {
		return nil, errors.New("the ID token is not valid: it is from another sign-in")
	}
	if !policy.IsName(stated.text("sub")) {
		return nil, errors.New("the ID token is not valid: it has no subject")
	}
	return stated, nil
}

// complete asks the UserInfo endpoint for the claims that the ID token lacks. OpenID Connect lets a provider
// leave them out of the token, and Okta does. It never replaces a claim that the token has.
func (f *Flow) complete(ctx context.Context, token *oauth2.Token, stated claims) error {
	wanted := []string{f.settings.UserClaim, f.settings.GroupsClaim}
	if f.settings.UserClaim == emailClaim {
		wanted = append(wanted, verifiedClaim)
	}
	missing := slices.DeleteFunc(wanted, stated.has)
	if len(missing) == 0 || f.provider.UserInfoEndpoint() == "" {
		return nil
	}
	// To go on without the groups could bypass a rule that demands a recording. The library's error is left out,
	// because it quotes the answer.
	info, err := f.provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	var more claims
	if err != nil || info.Claims(&more) != nil {
		return fmt.Errorf("the ID token lacks %q, and the provider's UserInfo endpoint failed", missing)
	}
	if more.text("sub") != stated.text("sub") {
		return errors.New("the provider's UserInfo is about someone else than its ID token")
	}
	if stated.has(emailClaim) && more.text(emailClaim) != stated.text(emailClaim) {
		// That one address is verified says nothing about another.
		delete(more, verifiedClaim)
	}
	for _, name := range missing {
		stated[name] = more[name]
	}
	return nil
}

func (c claims) user(claim string) (string, error) {
	user := c.text(claim)
	switch {
	case user == "":
		return "", Refusal(fmt.Sprintf("the provider sent no claim %q to name you by", claim))
	case !policy.IsName(user):
		return "", Refusal(fmt.Sprintf("the name %.80q is too long, or is not plain text", user))
	case claim == emailClaim && !c.isTrue(verifiedClaim):
		return "", Refusal(fmt.Sprintf("the provider has not verified the address %s", user))
	}
	return user, nil
}

// groups leaves out those that no rule could name.
func (c claims) groups(claim string) ([]string, error) {
	if !c.has(claim) {
		// Entra ID puts a pointer in the place of a long list.
		var elsewhere claims
		if json.Unmarshal(c["_claim_names"], &elsewhere) == nil && elsewhere.has(claim) {
			return nil, Refusal("you are in too many groups for the provider to send them")
		}
		return nil, nil
	}
	if only := c.text(claim); policy.IsName(only) {
		return []string{only}, nil
	}
	var groups []string
	if string(c[claim]) != `""` && json.Unmarshal(c[claim], &groups) != nil {
		return nil, fmt.Errorf("the provider's claim %q is not a list of names", claim)
	}
	return slices.DeleteFunc(groups, func(group string) bool { return !policy.IsName(group) }), nil
}
