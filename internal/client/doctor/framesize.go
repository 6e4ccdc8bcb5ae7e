package doctor

import (
	"fmt"
)

// noteSlowDowns says why uploads are slow, if they are. That stands in no login's way.
func (d *examination) noteSlowDowns() {
	if slow, inForce := d.env.Transport.SlowDown(d.aws.Region); inForce {
		d.say(fmt.Sprintf("\nUploads keep to 1 KiB frames, at about 1 MB/s, until %s, because %s.\n"+
			"To try large frames again now, delete %s",
			slow.Until.Local().Format("2 Jan 15:04"), slow.Cause, slow.File))
	}
}
