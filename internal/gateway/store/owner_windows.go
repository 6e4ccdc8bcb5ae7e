package store

// handOver has nothing to do, since a file inherits its folder's access list.
func (Folder) handOver(string) error { return nil }
