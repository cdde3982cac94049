// Package coverage says what an answer of a command rests on, and what it lacks.
package coverage

import (
	"fmt"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Source is where an answer came from.
type Source string

// The sources.
const (
	Guard    Source = "guard"
	History  Source = "history"
	Sample   Source = "sample"
	Trace    Source = "trace"
	Snapshot Source = "snapshot"
	Files    Source = "files"
)

// Coverage says what an answer rests on: which source, which replicas, which span of time, and what is missing.
type Coverage struct {
	Source Source `json:"source"`
	// Of names the resources that were sampled, or the files that were read.
	Of       []string  `json:"of,omitempty"`
	Replicas []Replica `json:"replicas,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	// Complete is false if Gaps lists anything.
	Complete bool     `json:"complete"`
	Gaps     []string `json:"gaps,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// Replica is one guard that was asked.
type Replica struct {
	Name     string    `json:"name"`
	Answered bool      `json:"answered"`
	Since    time.Time `json:"since,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// New returns a coverage with no gap so far.
func New(source Source, of ...string) Coverage {
	return Coverage{Source: source, Of: of, Complete: true}
}

// Gapf records something that the answer lacks.
func (c *Coverage) Gapf(format string, args ...any) {
	c.Complete, c.Gaps = false, append(c.Gaps, fmt.Sprintf(format, args...))
}

// Notef records something to keep in mind when reading the answer.
func (c *Coverage) Notef(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Span widens the time covered.
func (c *Coverage) Span(since, until time.Time) {
	if c.Since.IsZero() || since.Before(c.Since) {
		c.Since = since.UTC()
	}
	if until.After(c.Until) {
		c.Until = until.UTC()
	}
}

// Answered records a replica whose answer covers the given span.
func (c *Coverage) Answered(name string, since, until time.Time) {
	c.Replicas = append(c.Replicas, Replica{Name: name, Answered: true, Since: since.UTC()})
	c.Span(since, until)
}

// Silent records a replica that gave no answer.
func (c *Coverage) Silent(name string, err error) {
	c.Replicas = append(c.Replicas, Replica{Name: name, Error: err.Error()})
	c.Gapf("%s did not answer, so what it saw is missing: %v", name, err)
}

// NoteLateReplicas says which replicas cover noticeably less than the whole span.
func (c *Coverage) NoteLateReplicas() {
	for _, replica := range c.Replicas {
		if replica.Answered && replica.Since.Sub(c.Since) > time.Minute {
			c.Notef("%s covers only the time from %s. What an earlier process in its place saw is not included.",
				replica.Name, printers.Time(replica.Since))
		}
	}
}

// Headline reads "From 2 of 2 replicas (a, b), START to END (5m)."
func (c *Coverage) Headline() string {
	var from string
	switch c.Source {
	case Guard:
		var answered []string
		for _, replica := range c.Replicas {
			if replica.Answered {
				answered = append(answered, replica.Name)
			}
		}
		from = fmt.Sprintf("From %d of %s (%s)", len(answered), printers.Count(len(c.Replicas), "replica"),
			strings.Join(answered, ", "))
	case History:
		from = "From the guard's history"
	case Sample:
		from = "A sample of " + printers.List(c.Of)
	case Trace:
		from = "A replay of " + printers.List(c.Of)
	case Snapshot:
		from = "The history in " + printers.List(c.Of)
	default:
		from = "From " + printers.List(c.Of)
	}
	if c.Since.IsZero() {
		return from + "."
	}
	return fmt.Sprintf("%s, %s to %s (%s).", from, printers.Time(c.Since), printers.Time(c.Until),
		printers.Duration(c.Until.Sub(c.Since)))
}

// PrintHead prints the headline and the gaps, which a reader must see before any figure.
func (c *Coverage) PrintHead(page *printers.Page) {
	page.Linef("%s", c.Headline())
	for _, gap := range c.Gaps {
		page.Prose("PARTIAL: ", gap)
	}
}

// PrintNotes prints the notes, set off from what came before.
func (c *Coverage) PrintNotes(page *printers.Page) {
	if len(c.Notes) > 0 {
		page.Gap()
	}
	for _, note := range c.Notes {
		page.Prose("Note: ", note)
	}
}
