package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// showHome leads to the first page that has something for the visitor.
func showHome(v *visit) error {
	switch cfg := v.conn.Config(); {
	case len(cfg.RulesFor(v.conn.AsIfApproved())) > 0:
	case cfg.IsApprover(v.conn.Identity):
		return v.redirect("/requests")
	case v.mayAudit():
		return v.redirect("/live")
	}
	return v.redirect("/machines")
}

type machine struct {
	listing.Instance
	Commands []listing.Command
}

func showMachines(v *visit) error {
	query := strings.ToLower(v.field("q"))
	words, isWellQuoted := safetext.SplitWords(query)
	if !isWellQuoted {
		words = strings.Fields(query)
	}
	if len(words) > maxWords {
		return badInput("A search has ten words at most.")
	}
	fleet := v.conn.Fleet(asked, v.field("fresh") == "", func(found target.Target) bool {
		return len(words) == 0 || matches(found, v.conn.Config().AccountName(found.Scope), words)
	})
	for _, text := range fleet.Warnings {
		v.note(problem, text)
	}
	var page struct {
		Machines   []machine
		Pager      pager
		AsOf       time.Time
		Grants     []string
		IsComplete bool
	}
	shown, pager := paginate(v, fleet.Matches)
	client := v.client()
	for _, instance := range fleet.Describe(shown) {
		page.Machines = append(page.Machines, machine{instance, client.Commands(instance)})
	}
	page.Pager, page.AsOf, page.Grants = pager, fleet.AsOf, v.conn.Config().Describe(v.conn.Identity)
	page.IsComplete = len(fleet.Warnings) == 0
	page.Grants = page.Grants[:min(len(page.Grants), pageRows)]
	return v.render(http.StatusOK, "machines", "Machines", page)
}

const maxWords = 10

// matches reports whether an instance has every word. A word with = is a tag, whose value must be just that.
func matches(instance target.Target, account string, words []string) bool {
	name := instance.Name
	texts := []string{name + "." + account, name + "." + instance.Region + "." + account, instance.ID, instance.PrivateIP}
	return !slices.ContainsFunc(words, func(word string) bool {
		has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
		for key, value := range instance.Tags {
			if has(value) || strings.EqualFold(key+"="+value, word) {
				return false
			}
		}
		return !slices.ContainsFunc(texts, has)
	})
}

// client says how ssh reaches the gateway.
func (v *visit) client() listing.Client {
	if public := v.conn.Config().PublicAddress; public.Host != "" {
		return listing.Client{Host: public.Host, Port: cmp.Or(public.Port, target.SSHPort)}
	}
	own, _ := url.Parse(v.URL())
	v.note(remark, "the commands take the gateway to be on the console's host, since public_address is not set")
	return listing.Client{Host: own.Hostname(), Port: v.sshPort}
}
