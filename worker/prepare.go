package worker

import (
	"context"
	"time"
)

// takeTurn waits until no other slot is receiving or preparing. It returns false if the round ends first.
//
// Slots take turns when there is a limiter, so that only one message is held while it waits,
// and when they collect batches, so that a trickle of messages fills one batch and not many.
// Turns would make a slow queue the bottleneck. So a slot that has found a backlog, and has had
// nothing to wait for, skips its next turn: it takes what is there, without blocking.
func (s *slot[T]) takeTurn() bool {
	if !s.hasTurn {
		select {
		case s.round.turn <- struct{}{}:
			s.hasTurn = true
		case <-s.round.receiving.Done():
		}
	}
	return s.hasTurn
}

func (s *slot[T]) endTurn() {
	if s.hasTurn {
		s.hasTurn = false
		<-s.round.turn
	}
}

// A receive that takes longer than this was waiting for a message, and not for the network or the disk.
const idleReceive = time.Second

// prepare fills the slot's batch and waits for the limiter. It returns false if the handler must
// not start. ctx is the handler's context.
func (p *pool[T]) prepare(ctx context.Context, s *slot[T]) bool {
	s.skipsTurn = p.handleBatch == nil || p.fillBatch(s)
	if p.Limiter != nil {
		began := p.now()
		p.awaitLimiter(ctx, s)
		receiveTime, waited := s.arrivedAt-s.askedAt, p.now()-began
		if s.hasTurn {
			waited *= 4 // it is harder to begin skipping than to go on, or the slots would all stop and start together
		}
		s.skipsTurn = s.skipsTurn && waited < receiveTime && receiveTime < idleReceive
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil || s.round.receiving.Err() != nil {
		return false
	}
	p.noteStartLocked(s, p.now())
	p.watchLocked(s, s.nextWarning)
	return true
}

// awaitLimiter returns when the limiter allows a start, or when ctx or the round has ended. The wait
// comes after the receive, because permits that were taken while idle could all be spent at once.
func (p *pool[T]) awaitLimiter(ctx context.Context, s *slot[T]) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.round.receiving, cancel)()
	for failures := 1; ; failures++ {
		err := p.Limiter.Wait(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		delay := queueBackoff.delay(failures)
		p.Logger.WarnContext(p.values, "worker: the limiter failed; will try again", "error", err, "delay", delay)
		if !p.pause(ctx, delay) {
			return
		}
	}
}
