package auth

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Job is one whose token has been verified.
type Job struct {
	policy.SignIn
	mark string // the token's key in the store
}

// A Mismatch is the refusal of a token that no workload takes. Only the audit log may have its Detail, which would
// tell a stranger what is looked for.
type Mismatch struct{ Detail string }

const errMismatch = Refusal("the token's issuer, audience or claims are no workload's; the audit log says more")

func (Mismatch) Error() string { return errMismatch.Error() }

func (Mismatch) Unwrap() error { return errMismatch }

// jobClaims are those by which GitHub Actions and GitLab name a job, and say what started it.
var jobClaims = []string{
	"ref", "sha", "environment",
	"repository", "workflow_ref", "run_id", "run_attempt", "actor", "event_name",
	"project_path", "ref_type", "pipeline_id", "job_id", "user_login", "pipeline_source",
}

// VerifyJob says whose token this is. If the token is its issuer's, the job has its claims even beside an error.
// No error holds any of the token.
func VerifyJob(ctx context.Context, p *policy.Policy, token string, transport http.RoundTripper) (Job, error) {
	issuer := issuerOf(token)
	if issuer == "" {
		return Job{}, Refusal("the input is not an OpenID Connect token")
	}
	workloads := slices.DeleteFunc(slices.Clone(p.Workloads), func(w policy.Workload) bool { return w.Issuer != issuer })
	if len(workloads) == 0 {
		return Job{}, Mismatch{fmt.Sprintf("its issuer is %.200q", issuer)}
	}
	verified, payload, err := verifyToken(ctx, issuer, token, transport)
	if err != nil {
		return Job{}, err
	}
	stated := textsOf(payload)
	// The payload names the token, since a signature can be written in several ways.
	job := Job{mark: markOf(verified.Expiry, payload)}
	job.Subject, job.Claims = verified.Subject, only(stated, jobClaims)
	workload, err := choose(workloads, verified.Audience, stated)
	if err != nil {
		return job, err
	}
	maps.Copy(job.Claims, only(stated, slices.Collect(maps.Keys(workload.Claims))))
	job.Provider, job.User, job.Workload = workload.Provider(), workload.Name, workload.Name
	job.Since = time.Now().UTC()
	job.Until = job.Since.Add(time.Duration(workload.ValidFor))
	return job, nil
}

// issuerOf believes nothing. Its result only chooses among the configured issuers.
func issuerOf(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	return textsOf(payload)["iss"]
}

// textsOf returns the claims that are text, numbers or truths.
func textsOf(payload []byte) map[string]string {
	var stated claims
	_ = json.Unmarshal(payload, &stated)
	texts := map[string]string{}
	for name, raw := range stated {
		switch raw[0] {
		case '"':
			texts[name] = stated.text(name)
		case '{', '[', 'n':
		default:
			texts[name] = string(raw)
		}
	}
	return texts
}

func only(stated map[string]string, names []string) map[string]string {
	kept := maps.Clone(stated)
	maps.DeleteFunc(kept, func(name, _ string) bool { return !slices.Contains(names, name) })
	return kept
}

func verifyToken(
	ctx context.Context, issuer, token string, transport http.RoundTripper,
) (_ *oidc.IDToken, payload json.RawMessage, _ error) {
	ctx = oidc.ClientContext(ctx, newClient(transport, issuer))
	provider, err := oidc.NewProvider(ctx, issuer)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the issuer's settings: %w", err)
	}
	verified, err := provider.VerifierContext(ctx, &oidc.Config{SkipClientIDCheck: true}).Verify(ctx, token)
	switch {
	case errors.As(err, new(*oidc.TokenExpiredError)):
		return nil, nil, Refusal("the token has expired")
	case err != nil && strings.Contains(err.Error(), "fetching keys"): // The library has no type for this.
		return nil, nil, errors.New("cannot read the issuer's keys")
	case err != nil || verified.Claims(&payload) != nil:
		return nil, nil, Refusal("the token is not signed by its issuer, or is not valid yet")
	}
	return verified, payload, nil
}

func choose(workloads []policy.Workload, audience []string, stated map[string]string) (policy.Workload, error) {
	var fitting []policy.Workload
	var faults []string
	for _, workload := range workloads {
		err := workload.Check(stated)
		if !slices.Contains(audience, workload.Audience) {
			err = fmt.Errorf("its audience is %.200q", audience)
		}
		if err == nil {
			fitting = append(fitting, workload)
		} else {
			faults = append(faults, fmt.Sprintf("for %s, %s", workload.Name, strings.ReplaceAll(err.Error(), "\n", " and ")))
		}
	}
	switch len(fitting) {
	case 0:
		return policy.Workload{}, Mismatch{strings.Join(faults, "; ")}
	case 1:
		return fitting[0], nil
	}
	const format = "the token fits both of the workloads %s and %s; give each its own audience"
	return policy.Workload{}, Refusal(fmt.Sprintf(format, fitting[0].Name, fitting[1].Name))
}

// TokensPrefix has a mark for each token that has been used, under its expiry and a digest.
const TokensPrefix = "tokens/"

const expiryLayout = "20060102T150405"

// Spend uses the job's token up, on every replica, if allow lets its workload have another sign-in.
func (j Job) Spend(ctx context.Context, objects store.Store, allow func(workload string) bool) error {
	const errUsed = Refusal("the token has been used already; get a new one for each sign-in")
	// This comes first, so that a replayed token cannot use up the workload's rate.
	if _, _, err := objects.Get(ctx, j.mark); err == nil {
		return errUsed
	}
	if !allow(j.Workload) {
		return Refusal("too many jobs of this workload have signed in; try again shortly")
	}
	err := spend(ctx, objects, j.mark)
	if errors.Is(err, store.ErrChanged) {
		return errUsed
	}
	return err
}

func markOf(expiry time.Time, token []byte) string {
	return TokensPrefix + expiry.UTC().Format(expiryLayout) + "-" + fileName(token)
}

// spend fails with [store.ErrChanged] if the mark is there already.
func spend(ctx context.Context, objects store.Store, mark string) error {
	// The content tells this write from another replica's, if its answer is lost.
	return objects.Swap(ctx, mark, fmt.Appendf(nil, `{"version":1,"use":%q}`, rand.Text()), store.Absent)
}

// keepJobs is how long a job's records outlast their expiry. It is far more than the replicas' clocks can differ by.
const keepJobs = time.Hour

func sweepTokens(ctx context.Context, objects store.Store) error {
	entries, err := objects.List(ctx, TokensPrefix)
	oldest := TokensPrefix + time.Now().Add(-keepJobs).UTC().Format(expiryLayout)
	for _, entry := range entries {
		if entry.Key < oldest && err == nil {
			err = objects.Delete(ctx, entry.Key)
		}
	}
	return err
}
