package churn

import (
	"cmp"
	"slices"
	"time"
)

// A timeline's step doubles from one second as time passes, until it spans 360 x 256 s, a little over a day. From then
// on the oldest points go.
const (
	maxPoints      = 360
	maxStepSeconds = 256
)

// Timeline sums all writes in steps of equal length. Steps with no write have no point.
type Timeline struct {
	StepSeconds int64   `json:"stepSeconds"`
	Points      []Point `json:"points"`
	// Start is set once earlier points have gone.
	Start time.Time `json:"start,omitzero"`
}

// Point is one step. Its start is a multiple of the step, so the points of several replicas line up.
type Point struct {
	Unix int64 `json:"unix"`
	Totals
}

func (t *Timeline) add(at time.Time, totals Totals) {
	t.StepSeconds = max(1, t.StepSeconds)
	t.insert(Point{at.Unix(), totals})
	t.fit()
}

func (t *Timeline) insert(point Point) {
	point.Unix -= point.Unix % t.StepSeconds
	byTime := func(p Point, unix int64) int { return cmp.Compare(p.Unix, unix) }
	i, found := slices.BinarySearchFunc(t.Points, point.Unix, byTime)
	if found {
		t.Points[i].Add(point.Totals)
	} else {
		t.Points = slices.Insert(t.Points, i, point)
	}
}

func (t *Timeline) fit() {
	for len(t.Points) > 0 && t.Points[len(t.Points)-1].Unix-t.Points[0].Unix >= maxPoints*t.StepSeconds {
		if t.StepSeconds < maxStepSeconds {
			t.widen(2 * t.StepSeconds)
		} else {
			t.Start = time.Unix(t.Points[0].Unix+t.StepSeconds, 0).UTC()
			t.Points = slices.Delete(t.Points, 0, 1)
		}
	}
}

func (t *Timeline) widen(step int64) {
	points := t.Points
	t.StepSeconds, t.Points = step, nil
	for _, point := range points {
		t.insert(point)
	}
}

func (t *Timeline) merge(other Timeline) {
	t.widen(max(1, t.StepSeconds, other.StepSeconds))
	for _, point := range other.Points {
		t.insert(point)
	}
	t.Start = latest(t.Start, other.Start)
	t.Points = slices.DeleteFunc(t.Points, func(p Point) bool { return p.Unix < t.Start.Unix() })
	t.fit()
}
