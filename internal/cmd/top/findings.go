package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// maxNamed is how many further objects a finding names.
const maxNamed = 20

// Finding is one cause with all the objects that show it, or the largest load for which none is known.
type Finding struct {
	// Subject names the object, or the objects, that the diagnosis is of.
	Subject string `json:"subject"`
	cause.Diagnosis
	// WrittenBytes sums the subject and the others.
	WrittenBytes int64 `json:"writtenBytes"`
	// Others is how many more objects have the cause, leaving out a BundleDeployment that the subject echoes. Named
	// names the largest of them, with their kind where it is not the subject's.
	Others int      `json:"others"`
	Named  []string `json:"named,omitempty"`
	// Stoppable means that -o rules prints a rule for it, and NoRule is why not. Neither is set for Fleet's kinds.
	Stoppable bool   `json:"stoppable,omitempty"`
	NoRule    string `json:"noRule,omitempty"`

	// arguments are those with which the command says more.
	arguments string
	subject   *Entry
}

// find gives each cause once. Where its remedy differs between kinds, that is once for each.
func (r *Ranking) find(entries, rows []Entry, stats *churn.Stats) []Finding {
	ofRepos, objects := r.byRepo(entries, stats)
	ofKinds, rows := byKind(entries, rows, stats)
	ofTimestamps, rows := byTimestamps(entries, rows, stats)
	findings, places := append([]Finding{}, slices.Concat(ofRepos, ofKinds, ofTimestamps)...), map[[2]string]int{}
	// Each object speaks for itself, and a family only for what none of its members shows.
	ofFamilies := slices.DeleteFunc(slices.Clone(rows), func(e Entry) bool { return e.Cause.ID != cause.PileUp })
	for _, e := range slices.Concat(objects, ofFamilies) {
		key := [...]string{e.Cause.ID, e.Cause.Remedy}
		place, seen := places[key]
		switch {
		case e.Cause.ID == cause.Unknown:
		case !seen:
			places[key], findings = len(findings), append(findings, e.finding())
		default:
			findings[place].add(&e)
		}
	}
	if unexplained, found := largestUnexplained(rows, findings, stats); found {
		findings = append(findings, unexplained)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.WrittenBytes, a.WrittenBytes) })
	return findings
}

func (e *Entry) finding() Finding {
	f := Finding{
		Subject:      e.Title(),
		Diagnosis:    e.Diagnosis,
		WrittenBytes: e.WrittenBytes,
		arguments:    e.Ref(),
		subject:      e,
	}
	namespace := e.Namespace
	if e.Folded > 0 {
		f.arguments = strings.ToLower(e.Kind)
		workspace, _, _ := strings.Cut(e.Bundle, "/")
		namespace = cmp.Or(workspace, namespace)
	}
	if namespace != "" {
		f.arguments += " -n " + namespace
	}
	return f
}

func (f *Finding) add(e *Entry) {
	// A Bundle says more than its BundleDeployment, even where it is the smaller.
	if cause.SumsUpDeployments(e.Kind) && f.subject.Bundle == e.Namespace+"/"+e.Name {
		bundle := e.finding()
		bundle.WrittenBytes, bundle.Others, bundle.Named = e.WrittenBytes+f.WrittenBytes-f.subject.WrittenBytes,
			f.Others, f.Named
		*f, e = bundle, f.subject
	}
	f.WrittenBytes += e.WrittenBytes
	if f.Echo != nil && f.Echo.Namespace == e.Namespace && f.Echo.Name == e.Name {
		return
	}
	f.Others += max(1, e.Folded)
	if len(f.Named) < maxNamed {
		f.Named = append(f.Named, strings.TrimPrefix(e.Title(), f.subject.Kind+" "))
	}
}

// largestUnexplained returns the first row if it has no cause. Where that row is a bystander among many small writers
// of one kind, it returns those instead.
func largestUnexplained(rows []Entry, findings []Finding, stats *churn.Stats) (_ Finding, found bool) {
	if len(rows) == 0 {
		return Finding{}, false
	}
	first := rows[0].finding()
	largest := first.WrittenBytes
	for _, f := range findings {
		largest = max(largest, f.WrittenBytes)
	}
	for _, kind := range stats.Kinds {
		i := slices.IndexFunc(rows, func(e Entry) bool { return e.Kind == kind.Name && e.Cause.ID == cause.Unknown })
		if i >= 0 && kind.Objects >= leastByName && kind.WrittenBytes > 2*largest &&
			2*kind.WrittenBytes > stats.WrittenBytes {
			return Finding{
				Subject:   fmt.Sprintf("%d objects of kind %s%s", kind.Objects, kind.Name, inCommon(rows, kind.Name)),
				Diagnosis: rows[i].Diagnosis, WrittenBytes: kind.WrittenBytes, arguments: strings.ToLower(kind.Name),
				subject: &rows[i],
			}, true
		}
	}
	isBystander, isRelabelled := 2*first.WrittenBytes < largest,
		len(findings) > 0 && 2*rows[0].RelabelBytes > first.WrittenBytes
	isWake := fleet.ShortWriter(first.Writer) == admission.WakeManager
	return first, !first.Known() && !isBystander && !isRelabelled && !isWake
}

// inCommon names the namespace and the owner that all known objects of a kind share, if they do.
func inCommon(rows []Entry, kind string) (text string) {
	shared := func(lead string, of func(Entry) string) {
		values := map[string]bool{}
		for _, e := range rows {
			if e.Kind == kind {
				values[of(e)] = true
			}
		}
		for value := range values {
			if len(values) == 1 && value != "" {
				text += lead + value
			}
		}
	}
	shared(" in ", func(e Entry) string { return e.Namespace })
	shared(", owned by ", func(e Entry) string { return e.Owner })
	return text
}

// Title names an object, or the objects that a row sums.
func (e *Entry) Title() string {
	switch {
	case e.Folded == 0:
		return e.ID()
	case e.Bundle != "":
		return fmt.Sprintf("%s of Bundle %s", printers.Count(e.Folded, e.Kind), e.Bundle)
	default:
		return fmt.Sprintf("%s (%s)", e.ID(), printers.Count(e.Folded, "object"))
	}
}

// Heading reads "Bundle fleet-default/shop (and 2 more objects)".
func (f Finding) Heading() string {
	if f.Others == 0 {
		return f.Subject
	}
	return fmt.Sprintf("%s (and %s)", f.Subject, printers.Count(f.Others, "more object"))
}

// Known reports whether the finding has a cause.
func (f Finding) Known() bool { return f.Cause.Known() }
