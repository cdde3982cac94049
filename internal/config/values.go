package config

import (
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// The chart checks the same values in values.schema.json. A test keeps the two in step.

// likelyWithoutUnit is the size below which a bare number is more likely KiB or MiB than bytes.
const likelyWithoutUnit = 4096

var (
	// quantitySyntax keeps a long exponent from Kubernetes' parser, which would compute it digit by digit.
	quantitySyntax = regexp.MustCompile(`^\+?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})` +
		`([eE][+-]?[0-9]{1,2}|[kMGT]|[KMGT]i)?$`)
	// misspeltUnit matches 1.4MB, 768 KiB, 2mi and the like.
	misspeltUnit = regexp.MustCompile(`(?i)^([0-9.]{1,20}) ?([kmg])i?b?$`)
)

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if !slices.Contains(choices, T(text)) {
			return "", fmt.Errorf("%q is not one of %v", text, choices)
		}
		return T(text), nil
	}
}

// parseBytes has a ceiling that keeps the time to earn a whole budget, at one byte a second, within a time.Duration.
func parseBytes(text string) (int64, error) { return parseQuantity(text, 1, 4<<30, "1 byte and 4Gi") }

func parseQuota(text string) (Quota, error) {
	if text == "none" {
		return NoQuota, nil
	}
	bytes, err := parseQuantity(text, 1<<20, 1<<40, "1Mi and 1Ti")
	return Quota(bytes), err
}

func parseQuantity(text string, least, most float64, bounds string) (int64, error) {
	if !quantitySyntax.MatchString(text) {
		return 0, notAQuantity(text)
	}
	quantity, err := resource.ParseQuantity(text)
	size := quantity.AsApproximateFloat64()
	switch {
	case err != nil:
		return 0, notAQuantity(text)
	case size < least || size > most:
		return 0, fmt.Errorf("%q is not between %s", text, bounds)
	case lacksUnit(text) && size != math.Trunc(size):
		return 0, fmt.Errorf("%q is a fraction of bytes; add a unit, such as Mi", text)
	}
	return quantity.Value(), nil
}

func lacksUnit(quantity string) bool { return strings.Trim(quantity, "+0123456789.") == "" }

func notAQuantity(text string) error {
	parts := misspeltUnit.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("%.40q is not a quantity such as 768Ki or 1.25Mi", text)
	}
	number, unit := parts[1], strings.ToUpper(parts[2])
	return fmt.Errorf("%q is not a quantity of bytes; write %s%s or %s%si", text, number,
		strings.Replace(unit, "K", "k", 1), number, unit)
}

// parseLimit is parseBytes for a size above which objects are refused.
func parseLimit(text string) (int64, error) {
	bytes, err := parseBytes(text)
	if err == nil && lacksUnit(text) && bytes < likelyWithoutUnit {
		return 0, fmt.Errorf("%q is in bytes, which would refuse everything; add a unit, such as Ki or Mi", text)
	}
	return bytes, err
}

func countUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 || count > most {
			return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
		}
		return count, nil
	}
}

func parsePeriod(text string) (time.Duration, error) {
	period, err := printers.ParseDuration(text)
	if err != nil || period <= 0 || period > 7*24*time.Hour {
		return 0, fmt.Errorf("%q is not a duration of up to a week, such as 30s, 1m or 1d", text)
	}
	return period, nil
}

func parsePeriodOrZero(text string) (time.Duration, error) {
	if text == "0" || text == "0s" {
		return 0, nil
	}
	return parsePeriod(text)
}

var percentageSyntax = regexp.MustCompile(`^[0-9]{1,2}(\.[0-9]{1,4})?%$`)

// parsePercentage returns 0.7 for 70%.
func parsePercentage(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || percent == 0 || !percentageSyntax.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a percentage above 0%% and below 100%%, such as 70%%", text)
	}
	return percent / 100, nil
}

// parseEnd reads a time, or a date, which stands for the last second of that day in UTC.
func parseEnd(text string) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	if err == nil {
		return day.Add(24*time.Hour - time.Second), nil
	}
	end, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return end, fmt.Errorf("%q is not a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z", text)
	}
	return end, nil
}

func parsePattern(text string) (string, error) { return text, checkPattern(text) }

func checkPattern(text string) error {
	_, err := path.Match(text, "")
	if err != nil || text == "" {
		return fmt.Errorf("%q is not a name, or a pattern such as team-*", text)
	}
	return nil
}

var errEmptySelector = errors.New("an empty selector would match everything; name a label, such as team=shop")

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector such as team=shop,tier!=test", text)
	}
	if selector.Empty() {
		return nil, errEmptySelector
	}
	return selector, nil
}
