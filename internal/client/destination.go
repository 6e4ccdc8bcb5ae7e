package client

import (
	"fmt"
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

// ParsePort reads a port from 1 to 65535.
func ParsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, &proxy.Error{Problem: fmt.Sprintf("%q is not a port", text), Hint: "Give a port from 1 to 65535."}
	}
	return int(port), nil
}
