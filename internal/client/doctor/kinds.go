package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// plan fits the checks to the kind of target, and adds a database's.
func (d *examination) plan() []check {
	checks := d.checksForEndpoint(d.checksFor(d.checks()))
	name, _ := target.CutAny(d.query.Name)
	switch prefixed := strings.ToLower(name); {
	case strings.HasPrefix(prefixed, target.ContainerPrefix) && !d.For.logsIn():
		checks = append(slices.DeleteFunc(checks, isAboutInstances), d.containerChecks()...)
	case strings.HasPrefix(prefixed, resolve.GroupPrefix):
		group := name[len(resolve.GroupPrefix):]
		checkGroup := func(ctx context.Context) (string, error) { return d.checkGroup(ctx, group) }
		checks = slices.Insert(checks, indexOf(checks, "target"), check{name: "group", run: checkGroup, optional: true})
	}
	if d.Database != "" {
		// A bastion needs no sshd, so this comes before the checks of a login.
		database := check{name: "database", run: d.checkDatabase, optional: true}
		checks = slices.Insert(checks, indexOf(checks, "target")+1, database)
	}
	if d.Cluster != "" {
		checks = slices.Insert(checks, indexOf(checks, "target")+1,
			check{name: "cluster", run: d.checkCluster, optional: true})
	}
	return checks
}

func indexOf(checks []check, name string) int {
	return slices.IndexFunc(checks, func(c check) bool { return c.name == name })
}

func isAboutInstances(c check) bool {
	return c.needsTarget || c.onlySSH || c.needsSSHD
}

// checkGroup shows whether we can tell who is in service. The target's check explains a group that gives nothing.
func (d *examination) checkGroup(ctx context.Context, name string) (string, error) {
	var regions []string
	var inService, members int
	found := false
	for _, scope := range d.query.Scopes() {
		config, err := d.env.AWS(ctx, scope)
		if err != nil {
			return "", err
		}
		regions = append(regions, config.Region)
		group, err := resolve.Groups{Configs: awsapi.Fixed(config)}.Find(ctx, scope, name)
		switch {
		case err != nil:
			return "", err
		case group != nil:
			found = true
			inService += len(group.InService)
			members += len(group.States)
		}
	}
	if !found {
		return "", skipped("there is no such group in " + strings.Join(regions, ", "))
	}
	return fmt.Sprintf("%d of %d instances are in service", inService, members), nil
}

// checkDatabase looks the database up and, given a target, opens a session to it. It sends the database nothing.
func (d *examination) checkDatabase(ctx context.Context) (string, error) {
	name := strings.TrimPrefix(d.Database, resolve.DatabasePrefix)
	database, err := resolve.FindDatabase(ctx, d.env.Accounts, d.destinationsScope(), name)
	if err != nil {
		return "", namePolicy(err, "user-databases.json allows the lookup.")
	}
	tokens := "; takes no IAM tokens"
	if database.TakesTokens {
		tokens = "; takes IAM tokens, which need user-database-login.json"
	}
	finding, err := d.checkDestination(ctx, database.Host, database.Port)
	return finding + tokens, err
}

// checkCluster is checkDatabase for an EKS cluster.
func (d *examination) checkCluster(ctx context.Context) (string, error) {
	name := strings.TrimPrefix(d.Cluster, resolve.ClusterPrefix)
	cluster, err := resolve.FindCluster(ctx, d.env.Accounts, d.destinationsScope(), name)
	if err != nil {
		return "", namePolicy(err, "user-clusters.json allows the lookup.")
	}
	return d.checkDestination(ctx, cluster.Host, cluster.Port)
}

func (d *examination) destinationsScope() target.Scope {
	if d.instance.ID != "" {
		return d.instance.Scope
	}
	return d.query.Scope
}

func (d *examination) checkDestination(ctx context.Context, host string, port int) (string, error) {
	finding := fmt.Sprintf("%s port %d", host, port)
	if d.instance.ID == "" || d.For == Proxy {
		return finding, nil
	}
	if err := d.tryForwarding(ctx, ssm.Forwarding{Host: host, Port: port}); err != nil {
		return "", namePolicy(err, "user-forward.json allows forwarding.")
	}
	return finding + "; may start a session to it", nil
}

func (d *examination) tryForwarding(ctx context.Context, to ssm.Forwarding) error {
	tunnel, _, err := d.env.Transport.Forward(ctx, d.instance, to)
	if err != nil {
		return err
	}
	return tunnel.Close()
}
