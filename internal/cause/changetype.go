package cause

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// ChangeType says in what way a field changed. Several combine with |.
type ChangeType uint8

// The types of change. A noise rule may absorb all but OtherChange.
const (
	// Timestamp is a value that is a time and nothing else.
	Timestamp ChangeType = 1 << iota
	// Number is a counter or a gauge in status.
	Number
	// Order is a list around the field that only changed its order.
	Order
	// OtherChange is anything else, and any value that something may act on.
	OtherChange
)

var (
	// steeringTime matches the names of times that hold a lock, set a deadline or ask for something.
	steeringTime = regexp.MustCompile(
		`(?i)renew|acquire|lease|leader|expir|deadline|until|next|request|restart|schedul|trigger|force|sync.?at`,
	)
	// steeringNumber matches the names of numbers that are a state or an identity, or that a rollout waits for.
	steeringNumber = regexp.MustCompile(
		`(?i:generation|revision|version|replica|ready|available|healthy|active|succeeded|desired|state|status|phase|` +
			`code|index|step|epoch|term$|port$|serial|attempt|retr)|^id$|I[Dd]$`,
	)
	// amount matches a number, also in quotes and with a unit.
	amount = regexp.MustCompile(`^"?-?\d+(\.\d+)?([eE][+-]?\d+|[a-zA-Z%]{1,2})?"?$`)
	// timeName matches the names of fields in which a number is a time, whatever its value.
	timeName = regexp.MustCompile(`(?i:time|stamp|date$|seen|heartbeat)|At$`)
)

// typeOfChange looks at two values of a field. One may be absent, as a zero or a time that was never set is.
func typeOfChange(path string, before, after []byte, now time.Time) ChangeType {
	name := path[strings.LastIndexAny(path, "./")+1:]
	both := func(is func([]byte) bool) bool {
		return (rawjson.IsAbsent(before) || is(before)) && (rawjson.IsAbsent(after) || is(after))
	}
	isTime := func(value []byte) bool { return isRFC3339(value) || isUnixTime(bytes.Trim(value, `"`), name, now) }
	switch {
	case max(len(before), len(after)) > len(time.RFC3339Nano)+len(`""`):
		return OtherChange
	case both(isTime) && (rawjson.IsAbsent(after) || steeringTime.MatchString(name)):
		return OtherChange
	case both(isTime):
		return Timestamp
	case inStatus(path) && both(amount.Match) && !steeringNumber.MatchString(name):
		return Number
	}
	return OtherChange
}

func isRFC3339(value []byte) bool {
	return rawjson.IsString(value) && new(time.Time).UnmarshalJSON(value) == nil
}

var unixDigits = regexp.MustCompile(`^[12]\d{9}(\d{3})*$`)

// isUnixTime tells seconds since 1970, or finer units, from a count of bytes that happens to be as large: a time is
// within a day of the write's, or has a name that says so.
func isUnixTime(number []byte, name string, now time.Time) bool {
	if !unixDigits.Match(number) {
		return false
	}
	seconds, _ := strconv.ParseInt(string(number[:10]), 10, 64)
	return now.Sub(time.Unix(seconds, 0)).Abs() < 24*time.Hour || timeName.MatchString(name)
}

// times matches a time of day, with its date as RFC 3339 and Go print it, or what may be a Unix time of this century.
var times = regexp.MustCompile(`(\d{4}-\d\d-\d\d[T ]|\b)\d\d:\d\d:\d\d[.\d]*([ +\d]*UTC m=\+[.\d]+)?` +
	`|\b[12]\d{9}(\d{3})*\b`)

// onlyTimesDiffer also holds for a text that quotes a time, as leader election's annotation does.
func onlyTimesDiffer(path string, before, after []byte, now time.Time) bool {
	withoutTimes := func(text []byte) []byte {
		return times.ReplaceAllFunc(text, func(found []byte) []byte {
			if unixDigits.Match(found) && !isUnixTime(found, path[strings.LastIndexByte(path, '.')+1:], now) {
				return found
			}
			return nil
		})
	}
	// Writers wait for this, so most values are spared the regular expression.
	const maxText = 16 << 10
	return max(len(before), len(after)) <= maxText && rawjson.EqualButDigits(before, after) &&
		(isRFC3339(before) && isRFC3339(after) || bytes.Equal(withoutTimes(before), withoutTimes(after)))
}

func isNumber(value []byte) bool { return len(value) > 0 && '0' <= value[0] && value[0] <= '9' }

// direction is +1 for a number that rose, -1 for one that fell, and 0 for any other change.
func (c change) direction() int {
	value := func(text []byte) float64 {
		number, _ := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64) // What is absent is zero.
		return number
	}
	if c.types != Number {
		return 0
	}
	return cmp.Compare(value(c.after), value(c.before))
}

// changesOnlyTimes leaves out a Lease, since renewing is all that it is for, and the guard's own wakes, which touch a
// time on purpose.
func (w *Write) changesOnlyTimes() bool {
	return w.allChanges(func(c change) bool { return c.timestamp }) &&
		w.Object.Kind != "Lease.coordination.k8s.io" && !strings.Contains(w.Writer, "bundleguard")
}

// isAbsorbable reports whether the write changes only what a noise rule may absorb.
func (w *Write) isAbsorbable() bool {
	return w.isRepeat() && w.allChanges(func(c change) bool { return c.types != 0 && c.types&OtherChange == 0 })
}
