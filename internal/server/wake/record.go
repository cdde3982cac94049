package wake

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
)

// The record is one ConfigMap, in which each process keeps the names of its entries under a key of its own. A line reads
// "KIND NAMESPACE/NAME", followed by up to two objects to wake it through.

const (
	targetsRecorded = 2
	// A new name is recorded after soon, or after late while the allowance is spent.
	soon = 50 * time.Millisecond
	late = 5 * time.Second
)

// linger is how long a name stays after its wake, since the write that answers may start another burst, and how long the
// record may then keep it. Twice this is well short of the time after which a key is adopted, or two replicas would
// adopt each other's for ever.
func (w *Waker) linger() time.Duration { return w.config.Budget.Hold() / 4 }

// recordState is what a process knows of its own key, and of the others.
type recordState struct {
	// names are the entries in the text last written.
	names map[Ref]bool
	// triedAt is the time of the last write, and failed whether it did.
	triedAt time.Time
	failed  bool
	seen    map[string]sighting
	// started means that the keys found at the start have been adopted.
	started bool
}

// sighting is another process's key.
type sighting struct {
	text    string
	since   time.Time
	adopted bool
}

// adopt takes over the keys of other processes: all at the start, and later any that has stood unchanged for longer than a
// write is held. If its owner turns out to be alive, that costs some wakes, and the owner writes its key again.
func (w *Waker) adopt() {
	now, stored := w.Now(), w.Cluster.Record()
	if stored == nil {
		return
	}
	maps.DeleteFunc(w.record.seen, func(key string, s sighting) bool { return stored[key] != s.text })
	for key, text := range stored {
		s, known := w.record.seen[key]
		if !known {
			s = sighting{text: text, since: now}
		}
		if key != w.Key && !s.adopted && (!w.record.started || now.Sub(s.since) >= w.config.Budget.Hold()) {
			s.adopted = true
			w.adoptLines(text, now)
		}
		w.record.seen[key] = s
	}
	w.record.started = true
}

func (w *Waker) adoptLines(text string, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		kind, _ := w.table.Find(words[0])
		if w.kinds[kind] == nil {
			continue // A later release may budget more kinds.
		}
		ref := parseRef(words[1])
		ref.Kind = kind
		for _, target := range words[2:] {
			w.deployments.add(ref, parseRef(target))
		}
		if e := w.enter(ref); !e.behind() {
			*e = entry{behindSince: now, due: now, deadline: now}
		}
	}
}

func parseRef(text string) Ref {
	namespace, name, _ := strings.Cut(text, "/")
	return Ref{Namespace: namespace, Name: name}
}

// store writes this process's key if it is out of date, and removes the adopted keys in the same write.
func (w *Waker) store(ctx context.Context) {
	changes := map[string]string{}
	for key, s := range w.record.seen {
		if s.adopted {
			changes[key] = ""
		}
	}
	text, names, write := w.ownText(len(changes) > 0)
	if !write {
		return
	}
	changes[w.Key] = text
	bytes, err := w.Cluster.PatchRecord(ctx, changes)
	if err != nil && !w.record.failed && ctx.Err() == nil {
		w.Log.Warn("cannot record what is behind, so it would not outlive a crash", zap.Error(err))
	}
	if w.record.triedAt, w.record.failed = w.Now(), err != nil; err == nil {
		w.record.names = names
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recordProblem = err
	w.counts.RecordBytes += int64(bytes)
	w.allowance.Spend(w.Now(), bytes)
}

// ownText returns what belongs under this process's key, if it is time to write that.
func (w *Waker) ownText(adopted bool) (text string, names map[Ref]bool, write bool) {
	now := w.Now()
	waited := now.Sub(w.record.triedAt).Abs()
	// The watch takes a moment to show a write, so only after that can the key be missed.
	removed := waited >= time.Second && w.Cluster.Record()[w.Key] == ""

	w.mu.Lock()
	defer w.mu.Unlock()
	names = make(map[Ref]bool, len(w.entries))
	lacking := adopted && waited >= time.Second
	for ref, e := range w.entries {
		if e.behind() || !w.closing {
			names[ref], lacking = true, lacking || removed || !w.record.names[ref]
		}
	}
	surplus := len(names) < len(w.record.names)
	switch {
	case w.record.failed && waited < late && !w.closing:
	case w.closing:
		write = lacking || surplus
	case lacking:
		write = waited >= late || waited >= soon && w.allowance.Left(now)
	default:
		write = surplus && waited >= w.linger()
	}
	if !write {
		return "", nil, false
	}

	var lines []string
	for ref := range names {
		line := ref.String()
		if through := w.kinds[ref.Kind].through; through != ref.Kind {
			targets := w.deployments.targets(ref, through)
			for _, target := range targets[:min(len(targets), targetsRecorded)] {
				line += " " + target.Namespace + "/" + target.Name
			}
		}
		lines = append(lines, line+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), names, true
}
