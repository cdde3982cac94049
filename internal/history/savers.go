package history

import (
	"slices"
	"time"
)

const (
	// maxSavers bounds both the savers that have ended and those that have not.
	maxSavers = 16
	// longestUnsaved is the longest that a running process goes without a save, while the ConfigMap can be written.
	longestUnsaved = time.Hour
)

// Saver says how much of one process's history is stored. A process saves as soon as it starts, so one that is killed
// is always known by a Saver that has not ended.
type Saver struct {
	Process string `json:"process"`
	Batches int64  `json:"batches"`
	// At is the time of its last save.
	At time.Time `json:"at"`
	// Ended means that the process saved all it had and exited.
	Ended bool `json:"ended,omitempty"`
	// Deadline is when the process must have saved again or be gone. An earlier release leaves it out.
	Deadline time.Time `json:"deadline,omitzero"`
}

func (s Saver) deadline() time.Time { return later(s.Deadline, s.At.Add(longestUnsaved)) }

// saversAt returns the savers with their deadlines as they stand at now. If nobody has saved for a while, the ConfigMap
// may have been out of reach, and a process that was running then may have run on unsaved until now.
func (s Stored) saversAt(now time.Time) []Saver {
	savers := slices.Clone(s.Savers)
	if len(savers) == 0 {
		return nil
	}
	lastSave := savers[len(savers)-1].At
	for i, saver := range savers {
		if now.Sub(lastSave) > longestUnsaved/2 && !saver.Ended && saver.deadline().After(lastSave) {
			savers[i].Deadline = At(now).Since.Add(longestUnsaved)
		}
	}
	return savers
}

// saversWith returns the savers after a save. Those that have ended never displace one that was killed.
func (s Stored) saversWith(latest Saver) (savers []Saver) {
	room := map[bool]int{true: maxSavers, false: maxSavers}
	for _, saver := range slices.Backward(s.saversAt(latest.At)) {
		if saver.Process != latest.Process && room[saver.Ended] > 0 && latest.At.Sub(saver.deadline()) <= Reach {
			room[saver.Ended]--
			savers = append(savers, saver)
		}
	}
	slices.Reverse(savers)
	return append(savers, latest)
}

// holds reports whether a process's batches up to that number have been added.
func (s Stored) holds(process string, number int64) bool {
	return slices.ContainsFunc(s.Savers, func(saver Saver) bool {
		return saver.Process == process && saver.Batches >= number
	})
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
