package dedupe

import "fmt"

// Class says how much a difference matters. Up to Change, a greater class is a stronger one.
type Class uint8

// The classes.
const (
	// Identical means that nothing differs.
	Identical Class = iota
	// Noise is a difference with no meaning: a timestamp, the order of a set, empty against absent.
	Noise
	// Resample is a cut-off list that shows other entries of the same longer list.
	Resample
	// Detail is status that describes, and that nothing acts on.
	Detail
	// Progress is a count that moves while the overall state stays.
	Progress
	// Change is anything else.
	Change
	// Relabel is another value in a field that only says where the object came from, such as a commit. It is weaker
	// than Change and stronger than the rest, and stands last so that they keep their numbers.
	Relabel
)

var classNames = [...]string{"identical", "noise", "resample", "detail", "progress", "change", "relabel"}

func (c Class) String() string {
	if int(c) >= len(classNames) {
		return fmt.Sprintf("Class(%d)", uint8(c))
	}
	return classNames[c]
}

// strength orders the classes, for a write that differs in several ways.
func (c Class) strength() int {
	if c == Change {
		return len(classNames)
	}
	return int(c)
}
