package endpoint

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// lifetimeMemory is how long a raised cap can go unnoticed.
const lifetimeMemory = time.Hour

// An IAM policy can cap a tunnel's lifetime. A request above the cap is denied, and nothing tells what the
// cap is. So a denied request is repeated with each shorter one of the round figures that people choose.
// Going downwards opens just one tunnel, and also meets a policy that demands one figure exactly.
var lifetimes = []time.Duration{
	maxLifetime, 50 * time.Minute, 45 * time.Minute, 40 * time.Minute, 30 * time.Minute, 25 * time.Minute,
	20 * time.Minute, 15 * time.Minute, 10 * time.Minute, 5 * time.Minute, 2 * time.Minute, time.Minute,
}

// allowedLifetime is the stored outcome of a search. It saves later dials from denials, which CloudTrail records.
type allowedLifetime struct {
	Lifetime time.Duration `json:"lifetime"`
	Found    time.Time     `json:"found"`
}

// openLongest opens a tunnel with the longest lifetime that the caller's policy allows.
func (d *dial) openLongest(ctx context.Context, route Route) (opened *stream, err error) {
	credentials, err := d.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	dir := d.State.Sub("tunnel-lifetimes")
	name := statedir.Name(credentials.AccessKeyID, route.EndpointID, strconv.Itoa(d.port))
	candidates := lifetimes
	known, _ := statedir.Load[allowedLifetime](dir, name)
	if at := slices.Index(lifetimes, known.Lifetime); at >= 0 && time.Since(known.Found).Abs() < lifetimeMemory {
		candidates = slices.Concat(lifetimes[at:at+1], lifetimes[:at], lifetimes[at+1:])
	}
	for n, lifetime := range candidates {
		d.Logger.Info("opening a tunnel", zap.String("endpoint", route.EndpointID),
			zap.String("address", route.Address), zap.Int("port", d.port), zap.Duration("lifetime", lifetime))
		opened, err = d.openAndGreet(ctx, tunnel{route: route, port: d.port, lifetime: lifetime})
		if errors.Is(err, errMayBeCapped) {
			continue
		}
		if n > 0 {
			dir.Sweep(lifetimeMemory)
			_ = statedir.Save(dir, name, allowedLifetime{lifetime, time.Now()}) // Without it, the next dial searches again.
		}
		break
	}
	return opened, err
}
