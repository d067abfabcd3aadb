// Package sleep is time.Sleep that ends early with a context.
package sleep

import (
	"context"
	"time"
)

// For reports false if ctx ended before the span had passed.
func For(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
		return true
	case <-ctx.Done():
		return false
	}
}
