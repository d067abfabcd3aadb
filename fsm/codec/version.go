package codec

// SetVersion picks the layout of what is coded from now on.
func (c *Coder) SetVersion(version uint32) { c.version = version }

// Version is that of the layout in use.
func (c *Coder) Version() uint32 { return c.version }

// Needed is the oldest version whose layout has room for every value given to an encoder.
// If it is above Version, the bytes lack a value and must not be used.
func (c *Coder) Needed() uint32 { return c.needed }

// Since codes a field that a version added. The layouts before it stand for the field's zero
// value, so that value must mean "as it was before".
func Since[T comparable](c *Coder, version uint32, value *T, code func(*Coder, *T)) {
	var zero T
	if !c.decoding && *value != zero {
		c.needed = max(c.needed, version)
	}
	if c.version >= version {
		code(c, value)
	}
}
