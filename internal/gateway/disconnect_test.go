package gateway

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestADisconnectNoticeLeavesABusyStderrWhole(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		session := f.session(f.connect(webRoute, f.ann))
		stderr, err := session.StderrPipe()
		must(t, err)
		must(t, session.Start("complain"))
		// Nothing reads yet, so the gateway is left in the middle of a write.
		synctest.Wait()
		f.reload(baseRules + fmt.Sprintf("revoked_keys: [%q]", keyText(f.ann)))
		synctest.Wait()

		told := strings.Trim(readToTheEnd(stderr), complaint)
		equal(t, "the notice", told, "ssm-gatewayd: "+reasonNoLongerAllowed+".\n")
	})
}

// readToTheEnd goes on after an error that comes with data. The SSH library reports one when the
// connection has gone, although it still holds more.
func readToTheEnd(stream io.Reader) string {
	var received strings.Builder
	buffer := make([]byte, 32<<10)
	for {
		n, _ := stream.Read(buffer)
		if n == 0 {
			return received.String()
		}
		received.Write(buffer[:n])
	}
}
