package doctor

import (
	"cmp"
	"context"
	"fmt"
)

// checkUser settles whom the later checks log in as.
func (d *examination) checkUser(ctx context.Context) (string, error) {
	if d.way.user != "" {
		return fmt.Sprintf("%q, as stated by %s", d.way.user, cmp.Or(d.way.Origins.User, "ssh's configuration")), nil
	}
	user, err := d.env.DefaultUser(ctx, d.instance)
	if err != nil {
		return "", err
	}
	d.way.user = user
	if d.way.route != nil && !d.way.choosesUser {
		return "", warning{
			fmt.Sprintf("its user is %q, but plain ssh would try %q", user, d.way.fallbackUser),
			fmt.Sprintf("Write %s@%s, or run `ssm-proxy setup`.", user, d.way.route.host),
		}
	}
	return fmt.Sprintf("%q, from its tag or its system", user), nil
}
