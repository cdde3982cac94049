package config

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// endingWithin is how long before its end an exception is worth a reminder.
const endingWithin = 14 * 24 * time.Hour

// Exception lets some objects be larger than size.limit for a while. An object must match each of Namespace, Name and
// Selector that is set.
type Exception struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Selector  string `json:"selector,omitempty"`
	// Limit is in bytes. It is etcd's limit unless the config gives one.
	Limit int64 `json:"limit"`
	// Until is the last moment at which the exception holds.
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`

	selector labels.Selector
}

// Ended reports whether the exception no longer holds.
func (e *Exception) Ended(now time.Time) bool { return now.After(e.Until) }

// String says which objects the exception is for, such as "namespace fleet-default, name shop".
func (e *Exception) String() string {
	var parts []string
	for _, part := range [][2]string{{"namespace", e.Namespace}, {"name", e.Name}, {"selector", e.Selector}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

func (e *Exception) matches(object fleet.Object, set labels.Set) bool {
	return (e.Namespace == "" || matchesAny([]string{e.Namespace}, object.Namespace, object.Workspace)) &&
		(e.Name == "" || matchesAny([]string{e.Name}, object.Name)) &&
		(e.selector == nil || e.selector.Matches(set))
}

// Exceptions are the entries of size.exceptions.
type Exceptions []Exception

// For returns the object's exception with the highest limit. Failing that it returns one that has ended, or nil.
func (all Exceptions) For(object fleet.Object, set labels.Set, now time.Time) (found *Exception) {
	for i := range all {
		e := &all[i]
		if e.matches(object, set) && (found == nil || !e.Ended(now) && (found.Ended(now) || e.Limit > found.Limit)) {
			found = e
		}
	}
	return found
}

// Ending returns the exceptions that still hold, and end within two weeks.
func (all Exceptions) Ending(now time.Time) (ending Exceptions) {
	for _, e := range all {
		if !e.Ended(now) && e.Ended(now.Add(endingWithin)) {
			ending = append(ending, e)
		}
	}
	return ending
}
