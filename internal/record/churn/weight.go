package churn

import (
	"unique"
	"unsafe"
)

// text is a string that many objects share, such as a namespace, a writer or a path.
type text = unique.Handle[string]

const (
	// recordOverhead is a record's place in the tracker's map, and the rounding of its allocations.
	recordOverhead = 48
	// textOverhead is a text's places in the tables of package unique and of weight.
	textOverhead = 320
)

// weight is the memory that records take. Package unique does not say how much it holds, so weight counts each text's
// holders, and charges for the text once.
type weight struct {
	bytes   int
	holders map[text]int
}

// add counts a record in for a sign of +1, and out for -1.
func (w *weight) add(r *record, sign int) {
	w.bytes += sign * (recordOverhead + int(unsafe.Sizeof(*r)) + len(r.name) +
		cap(r.paths)*int(unsafe.Sizeof(pathTally{})) + cap(r.writers)*int(unsafe.Sizeof(writerTally{})))
	hold := func(t text) {
		before := w.holders[t]
		if w.holders[t] = before + sign; before == 0 || before+sign == 0 {
			w.bytes += sign * (len(t.Value()) + textOverhead)
		}
		if before+sign == 0 {
			delete(w.holders, t)
		}
	}
	for _, t := range [...]text{r.kind, r.namespace, r.gitRepo, r.helmOp, r.bundle, r.cluster, r.owner} {
		hold(t)
	}
	for _, tally := range r.paths {
		hold(tally.path)
	}
	for _, tally := range r.writers {
		hold(tally.writer)
	}
}
