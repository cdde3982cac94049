package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

// progressWrite is the write that a rollout is made of: one more of 100 clusters is ready.
func progressWrite(name string, size int) reviews.Write {
	stored := reviews.Bundle(name, size).Progress(40, 100)
	return reviews.Status(stored, stored.DeepCopy().Progress(41, 100))
}

func noiseWrite(size int) reviews.Write {
	stored := reviews.Bundle("noisy", size).Progress(40, 100)
	incoming := stored.DeepCopy()
	fixture.Touch(incoming.Status.Conditions, time.Now())
	return reviews.Status(stored, incoming)
}

// commitWrite changes the end of the last file, so that the comparison finds nothing to skip.
func commitWrite(size int) reviews.Write {
	stored := reviews.Bundle("edited", size).Progress(40, 100)
	incoming := stored.DeepCopy()
	incoming.Spec.Resources[len(incoming.Spec.Resources)-1].Content += "# edited\n"
	return reviews.Write{Stored: fixture.JSON(stored), Incoming: fixture.JSON(incoming)}
}

// classify returns a step that classes the write from its text, and fails unless it finds the given class.
func classify(w reviews.Write, want dedupe.Class) func() error {
	kind := config.Defaults().Kinds.Get(fleet.Group, fleet.Bundle)
	scope := dedupe.Main
	if w.Subresource != "" {
		scope = dedupe.Status
	}
	return func() error {
		incoming, err := dedupe.Read(w.Incoming, nil)
		if err != nil {
			return err
		}
		stored, err := dedupe.Read(w.Stored, incoming)
		if err != nil {
			return err
		}
		if got := dedupe.Compare(stored, incoming, scope, kind.Rules(stored, incoming)).Class; got != want {
			return fmt.Errorf("classed as %s, not %s", got, want)
		}
		return nil
	}
}

func (b *bench) classing(ctx context.Context) error {
	heading("Classing, in process", "Bundle", "Write", "bundleguard", "The usual way", "Allocations")
	speedUp := math.Inf(1)
	allocations := map[int]float64{}
	for _, size := range sizes {
		for _, w := range []struct {
			name  string
			write reviews.Write
			class dedupe.Class
		}{
			{"progress", progressWrite("shop", size.bytes), dedupe.Progress},
			{"new commit", commitWrite(size.bytes), dedupe.Change},
		} {
			ours := classify(w.write, w.class)
			times, err := race(ctx, 101, ours,
				func() error { _, err := sameWhenDecoded(w.write.Stored, w.write.Incoming); return err })
			if err != nil {
				return err
			}
			count := testing.AllocsPerRun(50, func() { _ = ours() })
			row(append(append([]string{size.name, w.name}, against(times)...), fmt.Sprint(count))...)
			if w.class == dedupe.Progress {
				allocations[size.bytes] = count
			}
			if size.bytes == targetSize {
				speedUp = min(speedUp, ratio(times[1], times[0]))
			}
		}
	}
	target(speedUp >= 15,
		fmt.Sprintf("%.1f times faster than the usual way for the slower write at 1 MB (at least 15)", speedUp))
	small, large := allocations[sizes[0].bytes], allocations[largestSize]
	target(large <= small, fmt.Sprintf("%v allocations at 10 KB and %v at 1.4 MB (no growth)", small, large))
	return nil
}

// caller sends reviews as the API server does, over kept-alive HTTP/1.1.
type caller struct {
	client *http.Client
}

func (b *bench) newCaller() caller {
	return caller{&http.Client{Timeout: time.Minute, Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: b.cluster.CA.Pool()},
		MaxIdleConnsPerHost: 2 * writers,
	}}}
}

func (c caller) send(url string, review []byte) error {
	response, err := c.client.Post(url, "application/json", bytes.NewReader(review))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Contains(answer, []byte(reviews.UID)) {
		return fmt.Errorf("%s answered %.200q", url, answer)
	}
	return err
}

func (b *bench) overTLS(ctx context.Context) error {
	r, err := b.startRivals(ctx)
	if err != nil {
		return err
	}
	racing, titles := []server{r.floor, r.guard}, []string{"Bundle", "Write", "The floor", "bundleguard"}
	if b.against != "" {
		_, other, err := b.startGuard(ctx, b.against)
		if err != nil {
			return err
		}
		racing, titles = append(racing, other), append(titles, filepath.Base(b.against))
	}
	b.cluster.StopAPIServer()

	c := b.newCaller()
	heading("A review over TLS", append(titles, "The usual way")...)
	var worst float64
	var againstOther []float64
	for _, size := range sizes {
		for _, w := range []struct {
			name, path string
			review     []byte
		}{
			{"noise, absorbed", "/mutate", noiseWrite(size.bytes).JSON()},
			{"progress", "/mutate", progressWrite("shop", size.bytes).JSON()},
			{"new commit", "/validate", commitWrite(size.bytes).JSON()},
		} {
			to := func(servers ...server) (steps []func() error) {
				for _, s := range servers {
					steps = append(steps, func() error { return c.send(s.url+w.path, w.review) })
				}
				return steps
			}
			// The usual way races apart, since its garbage collector would run on into the others' turns.
			times, err := race(ctx, 901, to(racing...)...)
			if err != nil {
				return err
			}
			usual, err := race(ctx, 31, to(r.usual)...)
			if err != nil {
				return err
			}
			row(append([]string{size.name, w.name}, against(append(times, usual...))...)...)
			if size.bytes == targetSize {
				worst = max(worst, ratio(times[1], times[0]))
			}
			againstOther = append(againstOther, ratio(times[1], times[len(times)-1]))
		}
	}
	target(worst <= 2, fmt.Sprintf("%.2f times the floor for the slowest write at 1 MB (at most 2)", worst))
	if b.against != "" {
		// Two copies of one build differ by about a twentieth in a row.
		slices.Sort(againstOther)
		best, middle, worst := againstOther[0], againstOther[len(againstOther)/2], againstOther[len(againstOther)-1]
		target(middle <= 1 && worst <= 1.05, fmt.Sprintf("%.3f times the other build in the middle row, "+
			"from %.3f to %.3f (no slower)", middle, best, worst))
	}
	return judgedAll(ctx, r)
}

// judgedAll fails if the guard's figures were flattered by reviews that it let through unread.
func judgedAll(ctx context.Context, r rivals) error {
	metrics, err := r.guardProcess.Metrics(ctx)
	if unjudged := metrics.Sum("bundleguard_errors_total"); err == nil && unjudged > 0 {
		return fmt.Errorf("the guard let %v reviews through unjudged", unjudged)
	}
	return err
}
