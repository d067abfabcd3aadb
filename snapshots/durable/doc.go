// Package durable writes files that survive a crash, and reads them back against their checksums.
//
// A small record appears by write, sync and rename. Stored bytes that fail a check are reported
// as a *DamageError that names the file.
package durable
