package gateway

import "io/fs"

func ownerOf(fs.FileInfo) string { return "" }
