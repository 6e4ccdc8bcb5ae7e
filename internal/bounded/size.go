package bounded

// CheckSize is for input whose size is known before it is read, or that is not read whole.
func CheckSize(name string, size, limit int64) error {
	if size > limit {
		return tooLarge(name, limit)
	}
	return nil
}
