package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// unusedID is looked for to learn whether a place can be searched.
const unusedID = "i-00000000000000000"

// checkSettings says where the account and the region each came from. The user has a check of its own.
func (d *examination) checkSettings(context.Context) (string, error) {
	account, regions := d.env.Where(d.query)
	finding := fmt.Sprintf("%s, from %s; ", account, d.conn.Origins.Profile)
	if d.conn.Origins.Region == "" {
		finding += "no region"
	} else {
		finding += fmt.Sprintf("region %s, from %s", regions, d.conn.Origins.Region)
	}
	if d.conn.IsAlias {
		finding = fmt.Sprintf("%s stands for %s; %s", d.query.Word, d.query.Name, finding)
	}
	return finding, nil
}

// checkPlaces follows an id to its account, as connect would, so that the later checks are made
// there. With no target, it tries every account and region that is set up.
func (d *examination) checkPlaces(ctx context.Context) (string, error) {
	places, err := d.env.Places()
	switch {
	case err != nil:
		return "", err
	case len(places) == 1:
		return "", skipped("no other is set up")
	case d.Destination.Host == "":
		return d.searchAll(ctx, places)
	case target.IsID(d.query.Name):
		found, err := d.env.Locate(ctx, target.ByID(d.query.Name, d.query.Scope))
		if err != nil {
			return "", skipped("none is known to have " + d.query.Name)
		}
		d.query.Scope = found.Scope
		d.query.Regions = nil
		return fmt.Sprintf("%s is in %s", found.ID, target.Place{Scope: found.Scope}), nil
	}
	return "", skipped("a name is looked for only in its own account")
}

func (d *examination) searchAll(ctx context.Context, places []target.Place) (string, error) {
	_, unanswered := d.env.Quiet().Resolver.Locate(ctx, unusedID, places)
	if len(unanswered) == 0 {
		return fmt.Sprintf("all %d can be searched", len(places)), nil
	}
	var names []string
	for _, place := range unanswered {
		names = append(names, place.String())
	}
	return "", &hint.Error{
		Problem: "ids cannot be looked for in " + strings.Join(slices.Compact(names), "; "),
		Hint:    "`ssm-proxy list --all` says why.",
	}
}
