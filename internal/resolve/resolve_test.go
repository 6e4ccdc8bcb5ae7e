package resolve

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

var errOutage = errors.New("outage")

// byProfile has at most one instance in each profile, whatever name is asked for.
type byProfile struct {
	Catalog
	ids map[string]string
}

func (s byProfile) Matches(_ context.Context, query target.Query) ([]target.Target, error) {
	if query.Scope.Profile == "broken" {
		return nil, errOutage
	}
	id, ok := s.ids[query.Scope.Profile]
	if !ok {
		return nil, target.ErrNotFound
	}
	return []target.Target{target.ByID(id, query.Scope)}, nil
}

func (byProfile) Describe(_ context.Context, t target.Target) (target.Target, error) {
	t.LookedUp, t.Facts = true, target.Facts{Platform: "linux"}
	return t, nil
}

func TestASurveyMergesScopesAndKeepsTheirFailures(t *testing.T) {
	resolver := Resolver{Catalog: byProfile{ids: map[string]string{"admin": "i-1", "reader": "i-1", "other": "i-2"}}}
	scopes := func(profiles ...string) (all []target.Scope) {
		for _, profile := range profiles {
			all = append(all, target.Scope{Profile: profile})
		}
		return all
	}
	find := func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
		return resolver.Described(ctx, "web", scope)
	}

	survey := SurveyScopes(t.Context(), scopes("empty", "admin", "broken", "reader", "other"), find)
	if len(survey.Matches) != 2 {
		t.Fatalf("got %+v", survey)
	}
	match := survey.Matches[0]
	if match.ID != "i-1" || !match.LookedUp || !slices.Equal(match.SeenFrom, scopes("admin", "reader")) {
		t.Errorf("got %+v", match)
	}
	if !slices.Equal(survey.Failures, []Failure{{scopes("broken")[0], errOutage}}) {
		t.Errorf("got %+v", survey.Failures)
	}
}

// inEveryRegion has a machine with the same short id in each region.
type inEveryRegion struct{ Catalog }

func (inEveryRegion) Matches(_ context.Context, query target.Query) ([]target.Target, error) {
	found := target.ByID("i-01234567", query.Scope)
	found.LookedUp, found.Facts = true, target.Facts{Region: query.Scope.Region}
	return []target.Target{found}, nil
}

func TestAShortIDInTwoRegionsIsTwoMachines(t *testing.T) {
	query := target.Query{Name: "web", Regions: []string{"eu-west-1", "us-east-1"}}
	if found, err := (Resolver{Catalog: inEveryRegion{}}).Find(t.Context(), query); !errors.Is(err, target.ErrAmbiguous) {
		t.Errorf("got %+v, %v", found, err)
	}
}
