package ssm

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// quotaLockTimeout keeps a process that is stopped from holding up the others. Without the lock, two may take one turn.
const quotaLockTimeout = 200 * time.Millisecond

// SharedPacers returns pacers that all the processes with one state folder share.
func SharedPacers(state statedir.Dir) *pace.Pacers[string] {
	return &pace.Pacers[string]{New: func(name string) *pace.Pacer {
		return pace.NewSharedPacer(quotaFile(state.Sub("quotas"), name))
	}}
}

// quotaName stands for an account and a region. Where the settings name no account, the credentials' source stands in.
func quotaName(config aws.Config) string {
	return statedir.Name(cmp.Or(awsconfig.OriginOf(config).Account, awsconfig.Fingerprint(config)), config.Region)
}

// quotaFile takes no lock and writes nothing until there has been throttling.
// If the file cannot be written, the process paces itself alone.
func quotaFile(dir statedir.Dir, name string) pace.Store {
	isShared := true
	apply := func(quota pace.Quota, change func(*pace.Quota)) (_ pace.Quota, changed bool) {
		if stored, err := statedir.Load[pace.Quota](dir, name); err == nil && isShared {
			quota = stored
		}
		before := quota
		change(&quota)
		return quota, quota != before
	}
	return func(quota *pace.Quota, change func(*pace.Quota)) {
		if result, changed := apply(*quota, change); !changed || !isShared {
			*quota = result
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), quotaLockTimeout)
		defer cancel()
		defer dir.Lock(ctx, name)()
		*quota, _ = apply(*quota, change)
		isShared = statedir.Save(dir, name, *quota) == nil
	}
}
