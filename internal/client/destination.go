package client

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Destination is [USER@]TARGET.
type Destination struct {
	User   string
	Target string
}

// ParseDestination splits at the last @, as ssh does.
func ParseDestination(text string) (Destination, error) {
	d := Destination{Target: text}
	at := strings.LastIndex(text, "@")
	if at >= 0 {
		d = Destination{User: text[:at], Target: text[at+1:]}
	}
	if d.Target == "" || at == 0 {
		return Destination{}, &proxy.Error{
			Problem: fmt.Sprintf("%q is not a target", text),
			Hint:    "Write TARGET or USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	return d, nil
}

var (
	// Narrower than names.Region, so that a label such as my-app-1 stays part of a name.
	regionName  = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)?-(north|south|east|west|central|(north|south)(east|west))-\d+$`)
	regionInDNS = regexp.MustCompile(`\.([a-z0-9-]+)\.compute\.internal$`)
)

// splitHost takes NAME[.REGION][.SUFFIX][.ssm] apart.
func splitHost(host, suffix string) (name, region string) {
	name = host
	cutLabel := func(matches func(string) bool) string {
		dot := strings.LastIndex(name, ".")
		label := strings.ToLower(name[dot+1:])
		if dot <= 0 || !matches(label) {
			return ""
		}
		name = name[:dot]
		return label
	}
	cutLabel(func(label string) bool { return label == "ssm" })
	cutLabel(func(label string) bool { return suffix != "" && label == suffix })
	if region = cutLabel(regionName.MatchString); region == "" {
		if match := regionInDNS.FindStringSubmatch(name); match != nil && regionName.MatchString(match[1]) {
			region = match[1]
		}
	}
	return name, region
}

// Locate adopts any region that a host name holds, and returns the rest of the name.
// It must come before LoadAWS.
func (c *Client) Locate(host string) (name string) {
	name, region := splitHost(host, c.Options.Suffix)
	c.Options.Region = cmp.Or(region, c.Options.Region)
	return name
}

// Resolve loads the AWS configuration for a host name, and finds its instance.
func (c *Client) Resolve(ctx context.Context, host string) (proxy.Instance, error) {
	name := c.Locate(host)
	if err := c.LoadAWS(ctx); err != nil {
		return proxy.Instance{}, err
	}
	return proxy.Directory{Config: c.AWS}.Resolve(ctx, name)
}

// ParsePort reads a port from 1 to 65535.
func ParsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, &proxy.Error{Problem: fmt.Sprintf("%q is not a port", text), Hint: "Give a port from 1 to 65535."}
	}
	return int(port), nil
}
