// Package names knows the forms of AWS's identifiers.
package names

import "regexp"

// InstanceID matches the id of an EC2 instance or a managed node.
var InstanceID = regexp.MustCompile(`^(i-([0-9a-f]{8}|[0-9a-f]{17})|mi-[0-9a-f]{17})$`)

// Region matches what could be a region, present or future.
var Region = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
