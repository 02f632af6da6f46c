package clock

import (
	"container/heap"
	"sync"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/finetimer"
	"github.com/tejime/tejime/internal/instant"
)

// waiters calls functions as their instants pass, on one goroutine and one timer.
type waiters struct {
	now   func() (instant.Interval, error)
	timer finetimer.Timer

	mu    sync.Mutex
	queue waiterHeap
	// running means that the goroutine will look at the queue before it sleeps.
	running bool
}

type waiter struct {
	after instant.Instant
	fn    func()
}

func newWaiters(now func() (instant.Interval, error)) *waiters {
	return &waiters{now: now, timer: finetimer.New()}
}

func (w *waiters) add(after instant.Instant, fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := len(w.queue) == 0 || after < w.queue[0].after
	heap.Push(&w.queue, waiter{after, fn})
	if first {
		w.arm()
	}
}

// published is called after each new snapshot, which may have made time
// available or moved Earliest forward.
func (w *waiters) published() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arm()
}

// arm sets the timer for the first waiter. Without time it leaves that to published.
func (w *waiters) arm() {
	if w.running || len(w.queue) == 0 {
		return
	}
	if now, err := w.now(); err == nil {
		var wait time.Duration
		if after := w.queue[0].after; after >= now.Earliest {
			wait = bound.Until(now, after)
		}
		w.timer.Set(wait)
	}
}

func (w *waiters) run() {
	var due []func()
	for w.timer.Wait() {
		for due = w.takeDue(due[:0]); len(due) > 0; due = w.takeDue(due[:0]) {
			for _, fn := range due {
				fn()
			}
			clear(due)
		}
	}
}

// takeDue appends the functions whose instants have passed. If there are none,
// it sets the timer.
func (w *waiters) takeDue(due []func()) []func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, err := w.now()
	for err == nil && len(w.queue) > 0 && now.Earliest > w.queue[0].after {
		due = append(due, heap.Pop(&w.queue).(waiter).fn)
	}
	w.running = len(due) > 0
	w.arm()
	return due
}

func (w *waiters) stop() { w.timer.Close() }

type waiterHeap []waiter

func (h waiterHeap) Len() int           { return len(h) }
func (h waiterHeap) Less(i, j int) bool { return h[i].after < h[j].after }
func (h waiterHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *waiterHeap) Push(x any)        { *h = append(*h, x.(waiter)) }

func (h *waiterHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last] = waiter{}
	*h = (*h)[:last]
	return w
}
