// Package operations tests the runbooks of docs/operations.md, with real processes and the official Go SDK.
package operations
