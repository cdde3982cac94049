package dedupe

import "fmt"

// Class says how much a difference matters. A greater class is a stronger one.
type Class uint8

// The classes, weakest first.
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
)

var classNames = [...]string{"identical", "noise", "resample", "detail", "progress", "change"}

func (c Class) String() string {
	if int(c) >= len(classNames) {
		return fmt.Sprintf("Class(%d)", uint8(c))
	}
	return classNames[c]
}
