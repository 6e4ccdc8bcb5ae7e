package target

import "regexp"

var (
	idPattern     = regexp.MustCompile(`^(i-([0-9a-f]{8}|[0-9a-f]{17})|mi-[0-9a-f]{17})$`)
	idLikePattern = regexp.MustCompile(`^m?i-[0-9a-f]*$`)
	regionPattern = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

	knownRegionPattern = regexp.MustCompile(
		`^[a-z]{2,4}(-[a-z]+)?-(north|south|east|west|central|(north|south)(east|west))-\d+$`)
)

// IsID reports whether text is the id of an EC2 instance or a managed node.
func IsID(text string) bool { return idPattern.MatchString(text) }

// LooksLikeID reports whether text is an id, or is far more likely a mistyped one than a Name tag.
func LooksLikeID(text string) bool { return idLikePattern.MatchString(text) }

// IsUniqueID reports whether text is an id that no other region can have, as it can one of the old, short kind.
func IsUniqueID(text string) bool { return IsID(text) && len(text) > len("i-01234567") }

// IsRegion reports whether text could be a region, present or future.
func IsRegion(text string) bool { return regionPattern.MatchString(text) }

// IsKnownRegionForm is narrower than IsRegion, so that a label such as my-app-1 stays part of a name.
func IsKnownRegionForm(text string) bool { return knownRegionPattern.MatchString(text) }
