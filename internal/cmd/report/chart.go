package report

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// The plot's edges, in an SVG of 560 by 230.
const (
	plotLeft, plotRight = 76.0, 548.0
	plotTop, plotBottom = 12.0, 202.0
	// maxBars keeps a bar at least seven units wide.
	maxBars = 60
)

// chart is the geometry of one SVG.
type chart struct {
	Title  string
	Step   string
	XTicks []tick
	YTicks []tick
	Bars   []bar
	Lines  []line
	// Quota means that one of the lines is etcd's quota.
	Quota bool

	start, end int64
	top        float64
}

type tick struct {
	At    float64
	Label string
}

type bar struct {
	Class, Tip          string
	X, Y, Width, Height float64
}

type line struct{ Class, Points string }

// charts returns the running sums, the bytes in each step, and the writes held back in each step, or nil for no writes.
func charts(timeline churn.Timeline, since, until time.Time) (sum, rate, held *chart) {
	if len(timeline.Points) == 0 {
		return nil, nil, nil
	}
	start := min(max(since.Unix(), timeline.Start.Unix()), timeline.Points[0].Unix)
	end := max(until.Unix(), timeline.Points[len(timeline.Points)-1].Unix+1)
	step := max(1, timeline.StepSeconds)
	for (end-start)/step >= maxBars {
		step *= 2
	}
	start -= start % step
	steps := make([]churn.Totals, (end-start+step-1)/step)
	for _, point := range timeline.Points {
		steps[(point.Unix-start)/step].Add(point.Totals)
	}
	frame := chart{
		start: start,
		end:   start + int64(len(steps))*step,
		Step:  printers.Duration(time.Duration(step) * time.Second),
	}

	kept := func(t churn.Totals) int64 { return t.WrittenBytes - t.Saved() }
	count := func(n int64) string { return fmt.Sprint(n) }
	sum = frame.sums(steps, kept)
	rate = frame.stacks("Bytes written", steps, 1024, printers.Bytes, series{"kept", "stored", kept},
		series{"avoidable", "stored, and avoidable", func(t churn.Totals) int64 { return t.AvoidableBytes }},
		series{"saved", "avoided", func(t churn.Totals) int64 { return t.AvoidedBytes }})
	held = frame.stacks("Writes held back", steps, 1000, count,
		series{"rejected", "rejected", func(t churn.Totals) int64 { return t.Rejected }},
		series{"deferred", "deferred", func(t churn.Totals) int64 { return t.Deferred }},
		series{"saved", "absorbed", func(t churn.Totals) int64 { return t.Absorbed }})
	return sum, rate, held
}

type series struct {
	class, name string
	value       func(churn.Totals) int64
}

func (c chart) sums(steps []churn.Totals, kept func(churn.Totals) int64) *chart {
	var total churn.Totals
	for _, step := range steps {
		total.Add(step)
	}
	c.Title = "Bytes written so far"
	c.scale(total.WrittenBytes, 1024, printers.Bytes)
	written := func(t churn.Totals) int64 { return t.WrittenBytes }
	for _, s := range []series{{class: "written", value: written}, {class: "kept", value: kept}} {
		points, sum := []string{fmt.Sprintf("%.1f,%.1f", plotLeft, plotBottom)}, int64(0)
		for i, step := range steps {
			sum += s.value(step)
			points = append(points,
				fmt.Sprintf("%.1f,%.1f", plotLeft+float64(i+1)*(plotRight-plotLeft)/float64(len(steps)), c.y(sum)))
		}
		c.Lines = append(c.Lines, line{s.class, strings.Join(points, " ")})
	}
	return &c
}

func (c chart) stacks(
	title string,
	steps []churn.Totals,
	base float64,
	label func(int64) string,
	stack ...series,
) *chart {
	var highest int64
	for _, step := range steps {
		var height int64
		for _, s := range stack {
			height += s.value(step)
		}
		highest = max(highest, height)
	}
	if highest == 0 {
		return nil
	}
	c.Title = title + " in each " + c.Step
	c.scale(highest, base, label)
	width := (plotRight - plotLeft) / float64(len(steps))
	for i, step := range steps {
		var below int64
		for _, s := range stack {
			if value := s.value(step); value > 0 {
				at := time.Unix(c.start+int64(i)*(c.end-c.start)/int64(len(steps)), 0)
				c.Bars = append(c.Bars, bar{
					Class: s.class, Tip: fmt.Sprintf("%s: %s %s", printers.Time(at), label(value), s.name),
					X: round(plotLeft + (float64(i)+0.1)*width), Width: round(0.8 * width),
					Y: c.y(below + value), Height: round(c.y(below) - c.y(below+value)),
				})
				below += value
			}
		}
	}
	return &c
}

var zeroDecimals = regexp.MustCompile(`\.0+ `)

// scale puts the ticks at round numbers: 1, 2 or 5 times a power of ten, in units that are powers of base.
// Hundreds of MiB would make odd numbers of GiB, so the largest gaps are parts of base.
func (c *chart) scale(highest int64, base float64, label func(int64) string) {
	const most = 5
	rough := max(1, float64(highest)/most)
	unit := math.Pow(base, math.Floor(math.Log(rough)/math.Log(base)))
	gap := base
	for _, candidate := range []float64{base / 2, base / 4, 100, 50, 20, 10, 5, 2, 1} {
		if candidate*unit >= rough {
			gap = candidate
		}
	}
	gap *= unit
	c.top = gap * max(1, math.Ceil(float64(highest)/gap))
	for value := 0.0; value <= c.top; value += gap {
		c.YTicks = append(c.YTicks, tick{c.y(int64(value)), zeroDecimals.ReplaceAllString(label(int64(value)), " ")})
	}

	const day = 24 * 3600
	span := c.end - c.start
	every, layout := (span/most/day+1)*day, "Jan 2"
	for _, seconds := range []int64{6 * 3600, 3 * 3600, 3600, 1800, 900, 300, 120, 60, 30, 15, 5, 2, 1} {
		if span/seconds <= most {
			every, layout = seconds, "15:04"
			if seconds < 60 {
				layout = time.TimeOnly
			}
		}
	}
	for at := (c.start + every - 1) / every * every; at < c.end; at += every {
		x := round(plotLeft + float64(at-c.start)/float64(span)*(plotRight-plotLeft))
		c.XTicks = append(c.XTicks, tick{x, time.Unix(at, 0).UTC().Format(layout)})
	}
}

func (c *chart) y(value int64) float64 {
	return round(plotBottom - float64(value)/c.top*(plotBottom-plotTop))
}

func round(x float64) float64 { return math.Round(x*10) / 10 }
