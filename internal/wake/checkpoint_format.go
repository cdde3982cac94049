package wake

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// In the checkpoint each process keeps the names of its entries under a key of its own. A line
// reads "KIND NAMESPACE/NAME", followed by up to two objects to wake it through. A long text is gzipped, under
// binaryData.

const (
	targetsSaved = 2
	// longestPlain is the longest text that is stored as it is, for people to read.
	longestPlain = 32 << 10
	// longestText bounds what a gzipped text may unpack to. It is more than maxEntries of the longest lines.
	longestText = 16 << 20
)

// line is one object in the checkpoint.
type line struct {
	ref     Ref
	targets []deployment
}

func isGzipped(value string) bool { return strings.HasPrefix(value, "\x1f\x8b") }

// encode returns the value for some lines, in at most limit bytes. To fit, it names fewer targets, and then fewer
// objects. It sorts the lines, and returns how many of the first ones are in the value.
func encode(lines []line, limit int) (value string, fitted int, err error) {
	slices.SortFunc(lines, func(a, b line) int { return compareRefs(a.ref, b.ref) })
	for targets := targetsSaved; targets > 0; targets-- {
		value = pack(lines, targets)
		if len(value) <= limit {
			return value, len(lines), nil
		}
	}
	kept := lines
	for len(value) > limit {
		kept = kept[:len(kept)*limit/len(value)*9/10]
		value = pack(kept, 1)
	}
	return value, len(kept), fmt.Errorf("only %d of %d names fit in this replica's part of the ConfigMap %s", len(kept),
		len(lines), ConfigMapName)
}

func pack(lines []line, targets int) string {
	var text bytes.Buffer
	for _, l := range lines {
		text.WriteString(l.ref.String())
		for _, target := range l.targets[:min(len(l.targets), targets)] {
			text.WriteString(" " + target.namespace.Value() + "/" + target.name.Value())
		}
		text.WriteByte('\n')
	}
	if text.Len() <= longestPlain {
		return text.String()
	}
	var packed strings.Builder
	zipper := gzip.NewWriter(&packed)
	_, _ = text.WriteTo(zipper) // A strings.Builder takes everything.
	_ = zipper.Close()
	return packed.String()
}

// decode returns the lines of a value that name an object of a deferred kind, and how many entries it could not read.
// Anyone who may edit the ConfigMap may have put anything there.
func (w *Waker) decode(value string) (lines []line, unreadable int) {
	var text io.Reader = strings.NewReader(value)
	if isGzipped(value) {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, 1
		}
		text = io.LimitReader(unzipped, longestText)
	}
	kinds, scanner := w.Config().Kinds, bufio.NewScanner(text)
	scanner.Buffer(nil, maxCheckpointBytes*2)
	for scanner.Scan() {
		words := strings.Fields(strings.TrimPrefix(scanner.Text(), "\ufeff"))
		if len(words) == 0 {
			continue
		}
		kind, found := kinds.Find(words[0])
		if !found || !kind.Deferred() || len(words) < 2 || len(lines) == maxEntries*2 {
			unreadable++
			continue
		}
		l := line{ref: parseRef(kind.GroupKind(), words[1])}
		if !isValid(l.ref) {
			unreadable++
			continue
		}
		for _, word := range words[2:min(len(words), 2+targetsSaved)] {
			if target := parseRef(schema.GroupKind{}, word); isValid(target) && !kind.WakesItself() {
				l.targets = append(l.targets, deploymentOf(target))
			} else {
				unreadable++
			}
		}
		lines = append(lines, l)
	}
	if scanner.Err() != nil {
		unreadable++
	}
	return lines, unreadable
}

// isValid reports whether the API server could have an object of that name.
func isValid(ref Ref) bool {
	return len(validation.IsDNS1123Label(ref.Namespace))+len(validation.IsDNS1123Subdomain(ref.Name)) == 0
}

func compareRefs(a, b Ref) int {
	return cmp.Or(strings.Compare(a.Kind.Kind, b.Kind.Kind), strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name))
}
