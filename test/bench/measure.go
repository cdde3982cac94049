package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// race runs each of the steps once a round and returns each one's median time. They take turns in another order each
// round, so that whatever else the machine does, and what one leaves in the caches for the next, falls on all alike.
func race(ctx context.Context, rounds int, steps ...func() error) ([]time.Duration, error) {
	const warmUp = 3
	times := make([][]time.Duration, len(steps))
	rng := rand.New(rand.NewPCG(1, 1))
	for round := range warmUp + rounds {
		for _, i := range rng.Perm(len(steps)) {
			start := time.Now()
			if err := steps[i](); err != nil {
				return nil, err
			}
			if round >= warmUp {
				times[i] = append(times[i], time.Since(start))
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	medians := make([]time.Duration, len(steps))
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][rounds/2]
	}
	return medians, nil
}

func heading(title string, columns ...string) {
	fmt.Printf("\n## %s\n\n", title)
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

func row(cells ...string) {
	fmt.Println("| " + strings.Join(cells, " | ") + " |")
}

func millis(d time.Duration) string {
	return fmt.Sprintf("%.3g ms", float64(d)/float64(time.Millisecond))
}

func ratio(a, b time.Duration) float64 {
	return float64(a) / float64(b)
}

// against gives each time as a multiple of the first, which itself stands in milliseconds.
func against(times []time.Duration) []string {
	cells := []string{millis(times[0])}
	for _, t := range times[1:] {
		cells = append(cells, fmt.Sprintf("%.2f×", ratio(t, times[0])))
	}
	return cells
}

func target(met bool, what string) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("\nTarget %s: %s\n", verdict, what)
}
