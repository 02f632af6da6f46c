//go:build race

package engine_test

import "runtime"

// In Go 1.26, the timers of a synctest bubble share one context of the race detector,
// which crashes when two threads use it at once. It finds races on one thread too.
func init() { runtime.GOMAXPROCS(1) }
