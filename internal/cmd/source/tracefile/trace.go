// Package tracefile writes traces, and replays them through the policy on their own clock.
package tracefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
	"github.com/bundleguard/bundleguard/internal/review"
)

const expected = `a trace holds one {"time": ..., "review": ...} or one AdmissionReview on each line`

// Trace is a source of recorded writes.
type Trace struct {
	// Name is the file's, or input.Stdin.
	Name   string
	Stdin  io.Reader
	Config *config.Config
}

// Ask replays the trace. It holds one review at a time, however long the trace is.
func (t Trace) Ask(ctx context.Context, question source.Question) (*source.Answer, error) {
	trace, err := input.Open(t.Name, t.Stdin)
	if err != nil {
		return nil, err
	}
	defer trace.Close()
	var (
		guard                      = source.Simulate(t.Config, source.Configured)
		covered                    = coverage.New(coverage.Trace, trace.Name)
		writes, untimed, uncounted int
	)
	for values := newValues(trace); ; {
		value, err := values.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		} else if ctx.Err() != nil {
			return nil, fmt.Errorf("interrupted on line %d of %s", values.line, trace.Name)
		}
		request, at, timed, err := parse(value)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w; %s", trace.Name, values.line, err, expected)
		}
		if request.Incoming == nil { // A delete has no managedFields to start the clock by.
			uncounted++
			if request.Stored != nil && !request.DryRun {
				guard.Deleted(t.Config.Kinds.Get(request.Group, request.Kind).Identify(request.Stored))
			}
			continue
		}
		writes++
		if !timed {
			untimed++
		}
		if !at.IsZero() {
			covered.Span(at, at)
		}
		guard.Advance(at)
		decision := guard.Decide(request)
		guard.OnDecision(decision)
		if !decision.Counted() {
			uncounted++
		}
	}
	if writes == 0 {
		return nil, fmt.Errorf("%s holds no review of a write; %s", trace.Name, expected)
	}

	covered.Notef("This is an estimate. The recorded writers never met the guard: " +
		"they would have retried what it rejects, and a loop that it absorbs would have ended.")
	if covered.Since.IsZero() {
		covered.Notef("The trace has no times, so there are no rates. It was replayed as if all at once, " +
			"which overstates what budgets save.")
	} else if untimed > 0 {
		covered.Notef("%s had no time, so the latest in the object's managedFields, or else the previous review's, "+
			"stood in. Rates and budgets depend on it.",
			printers.Count(untimed, "review"))
	}
	if uncounted > 0 {
		covered.Notef("Not counted: %s of a dry run, a delete, or a write bound to meet a conflict.",
			printers.Count(uncounted, "review"))
	}
	return guard.Answer(question, covered), nil
}

// parse reads a review, bare or wrapped with its time. If it has no time, timed is false and at is the latest time in
// the managedFields, if there is one.
func parse(value []byte) (request *review.Request, at time.Time, timed bool, err error) {
	var stamp, inner []byte
	for key, field := range rawjson.All(value) {
		switch string(key) {
		case "time":
			stamp = field
		case "review":
			inner = field
		}
	}
	if inner == nil {
		inner = value
	}
	request, err = review.Parse(inner)
	if err != nil {
		return nil, at, false, err
	}
	if !rawjson.IsAbsent(stamp) {
		at, err = parseTime(rawjson.String(stamp))
		if err != nil || at.Unix() < 1 {
			return nil, at, false, errors.New("the time is not in RFC 3339, such as 2026-01-31T09:30:00Z")
		}
		return request, at, true, nil
	}
	for _, entry := range rawjson.All(request.Incoming.Metadata("managedFields")) {
		if written, err := time.Parse(time.RFC3339, rawjson.String(rawjson.Get(entry, "time"))); err == nil &&
			written.After(at) {
			at = written
		}
	}
	return request, at, false, nil
}

// parseTime reads RFC 3339, and two forms that Python and date(1) print: a space in place of the T, and an offset with
// no colon.
func parseTime(text string) (time.Time, error) {
	text = strings.Replace(text, " ", "T", 1)
	if at, err := time.Parse("2006-01-02T15:04:05Z0700", text); err == nil {
		return at, nil
	}
	return time.Parse(time.RFC3339, text)
}
