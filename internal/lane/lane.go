// Package lane gives each host that the coordinator calls a queue of its own,
// so that a sick one costs the others nothing.
//
// A lane runs a bounded number of jobs at once, in order. When its host stops
// answering, the lane goes down: it lets a few jobs through as probes, and the
// rest wait as list entries, with no goroutine, timer or socket. The first
// answer brings it back up, gently.
package lane

import (
	"container/list"
	"sync"
	"time"

	"github.com/tejime/tejime/internal/sched"
)

const (
	// downAfter silent calls in a row take a lane down.
	downAfter = 8
	// Probes start quick, in case the silence was chance, and slow to maxProbeGap.
	minProbeGap, maxProbeGap = 10 * time.Millisecond, 250 * time.Millisecond
	// A down lane sheds one waiting job per shedGap. A few transactions thus
	// see their failures and reach attention at about their own pace, while
	// very many cost no more than that few.
	shedGap = 10 * time.Millisecond
	// A lane comes back up this wide, and widens by one with each answer.
	firstWindow = 4
	// forgetAfter is how long an idle lane is remembered.
	forgetAfter = time.Minute
)

// A Job is one call. Exactly one of its methods is called, unless it is removed.
type Job interface {
	// Run makes the call.
	Run() Outcome
	// Shed fails the call without making it, because its host is down.
	Shed(cause string)
}

// An Outcome is what a job learnt about its host. The zero Outcome is nothing.
type Outcome struct {
	Answered bool
	Silence  string // why there was no answer
}

// A Ticket is a job's place in a lane.
type Ticket struct {
	job     Job
	lane    *lane
	element *list.Element // nil once out of the queue
	since   time.Duration
}

// A Set holds a lane for each host in use.
type Set struct {
	sched   sched.Scheduler
	width   int
	onState func(host string, down bool, cause string)
	workers *sched.Group

	mu     sync.Mutex
	lanes  map[string]*lane
	closed bool
}

type lane struct {
	host     string
	queue    list.List // of *Ticket
	running  int
	window   int
	silences int // in a row
	cause    string
	used     bool // since the last look for idle lanes

	probeGap  time.Duration
	nextProbe time.Duration
	ticking   bool
}

func (l *lane) down() bool { return l.silences >= downAfter }

// NewSet returns lanes that each run up to width jobs at once. onState hears of
// each host that goes down or comes back, and must not call the Set.
func NewSet(s sched.Scheduler, width int, onState func(host string, down bool, cause string)) *Set {
	return &Set{sched: s, width: width, onState: onState, workers: sched.NewGroup(s), lanes: map[string]*lane{}}
}

// Add queues a job, which runs on another task. The ticket is the caller's to
// allocate, and must be a zero one.
func (s *Set) Add(host string, job Job, ticket *Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lanes[host]
	if l == nil {
		l = &lane{host: host, window: s.width}
		s.lanes[host] = l
		s.forgetWhenIdle(l)
	}
	l.used = true
	*ticket = Ticket{job: job, lane: l, element: l.queue.PushBack(ticket), since: s.sched.Elapsed()}
	s.pump(l)
}

// Remove takes a job out of its queue, if it is still there.
func (s *Set) Remove(ticket *Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ticket.element != nil {
		ticket.lane.take(ticket.element)
	}
}

// Close starts no more jobs, and waits for those that are running.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.workers.Wait()
}

func (l *lane) take(element *list.Element) Job {
	ticket := l.queue.Remove(element).(*Ticket)
	ticket.element = nil
	return ticket.job
}

// pump starts what the lane has room for.
func (s *Set) pump(l *lane) {
	for job := s.next(l); job != nil; job = s.next(l) {
		s.workers.Go(func() { s.work(l, job) })
	}
	if l.down() && l.queue.Len() > 0 && !l.ticking && !s.closed {
		l.ticking = true
		s.sched.AfterFunc(shedGap, func() { s.tick(l) })
	}
}

// next takes the job that may start now, if any.
func (s *Set) next(l *lane) Job {
	if s.closed || l.queue.Len() == 0 || l.running >= l.window {
		return nil
	}
	if l.down() {
		now := s.sched.Elapsed()
		if now < l.nextProbe {
			return nil
		}
		l.probeGap = min(2*l.probeGap, maxProbeGap)
		l.nextProbe = now + l.probeGap
	}
	l.running++
	return l.take(l.queue.Front())
}

func (s *Set) work(l *lane, job Job) {
	for job != nil {
		outcome := job.Run()

		s.mu.Lock()
		l.running--
		s.learn(l, outcome)
		job = s.next(l)
		s.pump(l)
		s.mu.Unlock()
	}
}

func (s *Set) learn(l *lane, outcome Outcome) {
	switch {
	case outcome.Answered && l.down():
		// Probes that still hang must not use up the narrow window.
		l.silences, l.window = 0, min(l.running+firstWindow, s.width)
		s.onState(l.host, false, "")
	case outcome.Answered:
		l.silences, l.window = 0, min(l.window+1, s.width)
	case outcome.Silence != "":
		l.cause = outcome.Silence
		if l.silences++; l.silences == downAfter {
			l.window, l.probeGap, l.nextProbe = s.width, minProbeGap, s.sched.Elapsed()+minProbeGap
			s.onState(l.host, true, l.cause)
		}
	}
}

// tick probes and sheds for a lane that is down.
func (s *Set) tick(l *lane) {
	s.mu.Lock()
	l.ticking = false
	s.pump(l)
	var shed Job
	if front := l.queue.Front(); front != nil && l.down() && !s.closed &&
		s.sched.Elapsed()-front.Value.(*Ticket).since > maxProbeGap+shedGap {
		shed = l.take(front)
	}
	cause := l.cause
	s.mu.Unlock()

	if shed != nil {
		shed.Shed(cause)
	}
}

func (s *Set) forgetWhenIdle(l *lane) {
	s.sched.AfterFunc(forgetAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed || !l.used && l.running == 0 && l.queue.Len() == 0 {
			delete(s.lanes, l.host)
			return
		}
		l.used = false
		s.forgetWhenIdle(l)
	})
}
