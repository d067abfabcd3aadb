package datadir

// Staging is where a backup is unpacked before it becomes the copy. FinishErasing removes what a crash leaves there.
func (c Copy) Staging(dataDir string) string { return c.Path(dataDir) + ".unpacking" + erasingSuffix }
