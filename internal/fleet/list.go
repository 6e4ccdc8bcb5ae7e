// Package fleet presents an account's instances to people, scripts and Ansible.
package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Rows returns a heading and a line for each instance, in aligned columns.
func Rows(instances []proxy.Instance) []string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tNAME\tSTATE\tPLATFORM\tADDRESS\tAGENT")
	for _, i := range instances {
		cells := []string{i.ID, i.Name, i.State, i.Platform, i.PrivateIP, i.Agent}
		for n, cell := range cells {
			// A tag must not drive the terminal, or forge a row.
			if strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsPrint(r) }) {
				cell = strconv.Quote(cell)
			}
			cells[n] = cmp.Or(cell, "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

// listed is an element of `list --json`. Scripts depend on these names.
type listed struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	State      string            `json:"state"`
	Platform   string            `json:"platform"`
	Address    string            `json:"address"`
	PrivateDNS string            `json:"private_dns"`
	Agent      string            `json:"agent"`
	Tags       map[string]string `json:"tags"`
}

// WriteJSON writes an array with an object for each instance.
func WriteJSON(out io.Writer, instances []proxy.Instance) error {
	all := []listed{}
	for _, i := range instances {
		if i.Tags == nil {
			i.Tags = map[string]string{}
		}
		all = append(all, listed{i.ID, i.Name, i.State, i.Platform, i.PrivateIP, i.PrivateDNS, i.Agent, i.Tags})
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(all)
}
