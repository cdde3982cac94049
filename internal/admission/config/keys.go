package config

import (
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// totalBudgetKey is the one section of settingKeys that a namespace cannot have of its own.
const totalBudgetKey = "totalBudget"

// settingKeys are the keys that hold one value, at the top or under a namespace.
var settingKeys = map[string]func(s *Settings, text string) error{
	"mode":        func(s *Settings, text string) error { return setChoice(&s.Mode, text, Modes...) },
	"noop.action": func(s *Settings, text string) error { return setChoice(&s.Noop, text, Absorb, Reject) },
	"size.limit":  func(s *Settings, text string) error { return setBytes(&s.SizeLimit, text) },
	"size.warn":   func(s *Settings, text string) error { return setBytes(&s.SizeWarn, text) },

	"budget.samples":        func(s *Settings, text string) error { return setCount(&s.Budget.Samples, text, 10000) },
	"budget.sampleEvery":    func(s *Settings, text string) error { return setPeriod(&s.Budget.SampleEvery, text) },
	"budget.bytes":          func(s *Settings, text string) error { return setBytes(&s.Budget.Bytes, text) },
	"budget.bytesPerSecond": func(s *Settings, text string) error { return setBytes(&s.Budget.BytesPerSecond, text) },
	"budget.maxRefusals":    func(s *Settings, text string) error { return setCount(&s.Budget.MaxRefusals, text, MaxRefusals) },
	"budget.action":         func(s *Settings, text string) error { return setChoice(&s.OverBudget, text, Defer, Reject) },
	"budget.maxDelay":       func(s *Settings, text string) error { return setPeriod(&s.Budget.MaxDelay, text) },
	"budget.flaps":          func(s *Settings, text string) error { return setCount(&s.Budget.Flaps, text, 100) },

	totalBudgetKey + ".bytes":          func(s *Settings, text string) error { return setBytes(&s.Budget.TotalBytes, text) },
	totalBudgetKey + ".bytesPerSecond": func(s *Settings, text string) error { return setBytes(&s.Budget.TotalBytesPerSecond, text) },
}

// listKeys are the keys that hold a list, at the top only. Each is called for one item.
var listKeys = withNoiseKeys(map[string]listKey{
	"exempt.users":      func(d *draft, text string) error { return addPattern(&d.exempt.Users, text) },
	"exempt.groups":     func(d *draft, text string) error { return addPattern(&d.exempt.Groups, text) },
	"exempt.namespaces": func(d *draft, text string) error { return addPattern(&d.exempt.Namespaces, text) },
	"exempt.selectors": func(d *draft, text string) error {
		selector, err := labels.Parse(text)
		if err != nil {
			return fmt.Errorf("%q is not a label selector such as team=shop,tier!=test", text)
		}
		if selector.Empty() {
			return errors.New("an empty selector would exempt everything; use mode: observe for that")
		}
		d.exempt.Selectors = append(d.exempt.Selectors, selector)
		return nil
	},
})

type listKey = func(d *draft, text string) error

// withNoiseKeys adds the key of each kind that takes noise paths.
func withNoiseKeys(keys map[string]listKey) map[string]listKey {
	for _, kind := range fleet.Known.Where(func(k *fleet.Kind) bool { return k.NoiseKey != "" }) {
		keys["noise."+kind.NoiseKey] = func(d *draft, text string) error {
			d.noise[kind.NoiseKey] = append(d.noise[kind.NoiseKey], text)
			return kind.CheckNoisePath(text)
		}
	}
	return keys
}

func setChoice[T ~string](into *T, text string, choices ...T) error {
	if !slices.Contains(choices, T(text)) {
		return fmt.Errorf("%q is not one of %v", text, choices)
	}
	*into = T(text)
	return nil
}

func setBytes(into *int64, text string) error {
	// The ceiling keeps the time to earn a whole budget, at one byte a second, within a time.Duration.
	const ceiling = 4 << 30
	quantity, err := resource.ParseQuantity(text)
	switch size := quantity.AsApproximateFloat64(); {
	case err != nil:
		return fmt.Errorf("%q is not a quantity such as 768Ki or 1.25Mi", text)
	case strings.HasSuffix(text, "m"):
		return fmt.Errorf("%q is in thousandths of a byte; write M or Mi for megabytes", text)
	case size < 1 || size > ceiling:
		return fmt.Errorf("%q is not between 1 byte and 4Gi", text)
	case strings.Trim(text, "0123456789.") == "" && size != math.Trunc(size):
		return fmt.Errorf("%q is a fraction of bytes; add a unit, such as Mi", text)
	}
	*into = quantity.Value()
	return nil
}

func setCount(into *int, text string, most int) error {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > most {
		return fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	}
	*into = count
	return nil
}

func setPeriod(into *time.Duration, text string) error {
	period, err := time.ParseDuration(text)
	if err != nil || period <= 0 || period > 24*time.Hour {
		return fmt.Errorf("%q is not a duration of up to a day, such as 30s or 1m", text)
	}
	*into = period
	return nil
}

func addPattern(into *[]string, text string) error {
	if _, err := path.Match(text, ""); err != nil || text == "" {
		return fmt.Errorf("%q is not a name, or a pattern such as team-*", text)
	}
	*into = append(*into, text)
	return nil
}
