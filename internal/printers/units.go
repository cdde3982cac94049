package printers

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Bytes reads "612 KiB" or "1.25 MiB": three digits, in the units of etcd's quota and of the config.
func Bytes(n int64) string {
	value, unit := float64(n), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if math.Abs(value) < 1023.5 {
			break
		}
		value, unit = value/1024, larger
	}
	decimals := 0
	switch size := math.Abs(value); {
	case unit == "B":
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + " " + unit
}

// plainQuantity keeps long exponents from Kubernetes' parser, which would work out every digit of 1e-999999999.
var plainQuantity = regexp.MustCompile(`^\+?[0-9.]{1,20}([kKMGTPE]i?|[eE]\+?[0-9]{1,2})?$`)

// ParseBytes takes a size as Kubernetes writes it, such as 2Gi, or as Bytes does, but for the space.
func ParseBytes(text string) (int64, error) {
	text = strings.TrimSuffix(text, "B")
	if plainQuantity.MatchString(text) {
		if size, err := resource.ParseQuantity(text); err == nil && size.CmpInt64(math.MaxInt64) <= 0 {
			return size.Value(), nil
		}
	}
	return 0, errors.New("use a size such as 256Mi or 2Gi")
}

// PerMinute reads "18.4 MiB/min". A minute suits both a loop and etcd's five-minute compaction.
func PerMinute(bytesPerSecond float64) string {
	return Bytes(int64(math.Round(bytesPerSecond*60))) + "/min"
}

// Growth is Bytes with a sign.
func Growth(n int64) string {
	if n > 0 {
		return "+" + Bytes(n)
	}
	return Bytes(n)
}

// Duration reads "45s", "3m20s", "5h12m" or "3d4h".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/large, largeUnit)
	}
	d = max(0, d).Round(time.Second)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return pair(time.Minute, "m", time.Second, "s")
	case d < day:
		return pair(time.Hour, "h", time.Minute, "m")
	default:
		return pair(day, "d", time.Hour, "h")
	}
}

// ParseDuration takes what Go does, such as 90s and 1.5h, and what Prometheus does, such as 1d and 2w3d.
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	d, err := model.ParseDurationAllowNegative(text)
	if err != nil {
		return 0, errors.New("use a duration such as 90s, 1h30m, 1d or 1w")
	}
	return time.Duration(d), nil
}

// Time reads as RFC 3339 in UTC, like the logs that it gets compared with. The zero time is empty.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Count reads "1 write" or "3 writes".
func Count[N ~int | ~int64 | ~uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List reads "a", "a and b" or "a, b and c".
func List(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Some is List for the first few items, and counts the rest.
func Some(items []string) string {
	const most = 6
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprint(len(items)-most, " more"))
	}
	return List(items)
}
