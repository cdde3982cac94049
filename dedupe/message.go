package dedupe

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const (
	partSeparator = "; "

	// maxQuoteWork bounds the bytes searched for quotes: 64 MiB is a few milliseconds, and 400 entries (20 samples of
	// two times ten) against messages of 80 KiB each. Past it, a message keeps its own, stronger class.
	maxQuoteWork = 64 << 20
)

// message is a text that differs, and that may do so only because it quotes a sample.
type message struct {
	path, a, b []byte
	class      Class
	difference Difference
}

func (d *differ) collectQuotes(rule *Rule, a, b []rawjson.Entry) {
	if rule.Render == nil {
		return
	}
	for _, entry := range slices.Concat(a, b) {
		d.quotes = append(d.quotes, partSeparator+rule.Render(entry.Value)+partSeparator)
	}
}

// settleMessages classes each message that differs: a Resample if both sides quote as many entries and say the same
// apart from them.
func (d *differ) settleMessages() {
	// Longest first, since a quote may itself hold the separator and start like a shorter one.
	slices.SortFunc(d.quotes, func(x, y string) int { return cmp.Or(len(y)-len(x), strings.Compare(x, y)) })
	quotes := slices.Compact(d.quotes)

	for _, m := range d.messages {
		class := m.class
		if len(quotes) > 0 && len(quotes)*(len(m.a)+len(m.b)) <= maxQuoteWork {
			restA, countA := withoutQuotes(rawjson.String(m.a), quotes)
			restB, countB := withoutQuotes(rawjson.String(m.b), quotes)
			if restA == restB && countA == countB && countA > 0 {
				class = Resample
			}
		}
		d.found.add(m.path, class, m.difference)
	}
}

func withoutQuotes(text string, quotes []string) (rest string, removed int) {
	rest = partSeparator + text + partSeparator
	for _, quote := range quotes {
		// Neighbours share a separator, so one pass removes every other one of a run.
		for n := strings.Count(rest, quote); n > 0; n = strings.Count(rest, quote) {
			rest = strings.ReplaceAll(rest, quote, partSeparator)
			removed += n
		}
	}
	return rest, removed
}
