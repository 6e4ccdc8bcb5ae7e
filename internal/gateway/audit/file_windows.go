package audit

import "os"

// isDeleted is false, since Windows deletes no file that the gateway has open.
func isDeleted(*os.File) bool { return false }
